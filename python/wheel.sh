#!/bin/bash
# ./dev wheel [PYTHON...]. pip builds the wheel from a git URL, so it holds the last commit.
source "$(dirname "$0")/../tools/common.sh"

(($#)) || set -- python3
need "${library_packages[@]}" git python3-venv
folder=$PWD/build/wheel
rm -rf "$folder"
mkdir -p "$folder"
python3 -m venv "$folder/builder"
say "Building the wheel"
# With the settings of the release preset, so that ccache has most of it.
TMPDIR=$folder CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CXX=${CXX:-c++} \
  CMAKE_ARGS="-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache -DOPREG_WERROR=ON" \
  SKBUILD_BUILD_DIR=build/release \
  "$folder/builder/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --no-cache-dir \
  --wheel-dir "$folder" "git+file://$PWD@$(git rev-parse HEAD)"
for python; do
  in_caller_dir "$python" -m venv --clear "$folder/user"
  say "Testing it on $("$folder/user/bin/python" --version)"
  "$folder/user/bin/pip" install --quiet --disable-pip-version-check "$folder"/opreg-*.whl mypy
  (cd tests/python && env -u PYTHONPATH -u OPREG_LIBRARY "$folder/user/bin/python" -B -W error \
    -m unittest dlpack_test model_test operators_test process_test quantize_test wheel_test)
done
say "Made $(echo "$folder"/opreg-*.whl)"
