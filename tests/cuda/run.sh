#!/bin/bash
# ./dev gpu [pack]
source "$(dirname "$0")/../../tools/common.sh"

[[ $* == "" || $* == pack ]] || misuse "expected 'gpu' or 'gpu pack', found 'gpu $*'"
configure release
[[ -d build/release/src/backends/cuda/CMakeFiles/opreg_cuda.dir ]] ||
  { say "This needs the CUDA toolkit (12 or later) and cuDNN 9, from NVIDIA"; exit 1; }
if [[ $* != pack ]]; then
  for preset in release tsan; do
    build $preset cuda_tests
    launch $preset ctest --preset $preset -R '^cud(a|nn)'
  done
  build asan cuda_test
  (cd tests && export ASAN_OPTIONS="intercept_tls_get_addr=0 ${ASAN_OPTIONS:-}" &&
    launch asan ../build/asan/tests/cuda_test --gtest_brief=1)
  has_gpu || { say "There is no GPU here, so nothing has run on hardware"; exit; }
fi
build gpu-pack  # For all architectures. The other presets have only one, with its PTX.
tests/cuda/pack.sh build/release build/gpu-pack
[[ $* == pack ]] || build/gpu-pack/run.sh
