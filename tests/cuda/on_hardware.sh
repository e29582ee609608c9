#!/bin/bash
# The part of ./dev gpu that needs a GPU. It is run.sh in the folder that pack.sh makes, and installs
# nothing. Each step has a time limit, and together those are under ten minutes.
set -uo pipefail
cd "$(dirname "$0")" || exit
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export OPREG_LIBRARY=$PWD/lib/libopreg.so.0 OPREG_CUDA_MODULE=$PWD/lib/libopreg_cuda.so

say() { echo "==> $*"; }
lacking() { ldd lib/libopreg_cuda.so | awk '/not found/ { print $1 }' | xargs; }

# cuBLAS and cuDNN may be in a toolkit that the loader does not know of, or in PyTorch's packages.
if [[ -n $(lacking) ]]; then
  packages=$(python3 -c 'import nvidia; print(nvidia.__path__[0])' 2>/dev/null)
  for folder in /usr/local/cuda/lib64 ${packages:+"$packages"/*/lib}; do
    LD_LIBRARY_PATH+=:$folder
  done
fi
[[ -z $(lacking) ]] || { say "Add the folders of these to LD_LIBRARY_PATH: $(lacking)"; exit 1; }

failed=()
# step NAME SECONDS COMMAND...
step() {
  say "$1"
  timeout "${@:2}" || failed+=("$1")
}

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
step tests 150 bin/cuda_hardware_test --gtest_brief=1
if command -v compute-sanitizer >/dev/null; then
  # Leaves out the many operator cases, and the tests that fork.
  check=(--error-exitcode 1 bin/cuda_hardware_test --gtest_brief=1)
  step memcheck 80 compute-sanitizer --tool memcheck "${check[@]}" \
    --gtest_filter='GpuDetectors.*:GpuOperators.*:GpuRuns.T*-*Cases*'
  step racecheck 40 compute-sanitizer --tool racecheck "${check[@]}" \
    --gtest_filter='GpuOperators.ReductionAxesOfEveryLength:GpuOperators.FewLong*'
else
  say "Not run: compute-sanitizer is not installed"
fi
if python3 -c 'import numpy' 2>/dev/null; then
  step benchmark 280 python3 gpu.py
  step "benchmark without CUDA graphs" 40 env OPREG_CUDA_GRAPHS=0 python3 gpu.py \
    --networks resnet50 --batches 1 --precisions float32 tf32
else
  say "Not run: the benchmark needs Python with NumPy"
fi
((${#failed[@]} == 0)) || { say "Failed: ${failed[*]}"; exit 1; }
say "All that ran has passed"
