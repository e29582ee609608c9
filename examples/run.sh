#!/bin/bash
# ./dev examples [NAME...] runs the functions example_NAME.
source "$(dirname "$0")/../tools/common.sh"

# A program that was linked with the real MXNet, from PyPI or $LIBMXNET, runs on opreg.
example_dropin() {
  local libmxnet=${LIBMXNET:-}
  if [[ -z $libmxnet ]]; then
    need_mxnet
    libmxnet=$(echo build/venvs/mxnet/lib/python*/site-packages/mxnet/libmxnet.so)
  fi
  build release installed_targets
  LIBMXNET=$(realpath -e -- "$libmxnet") ctest --preset release -R '^install.dropin$'
}

# run_python_example NAME PACKAGE...: runs its test, on the Python package of the source tree.
run_python_example() {
  need_venv "$@"
  build release opreg
  PYTHONPATH=$PWD/python:$PWD/tests/python OPREG_LIBRARY=$PWD/build/release/libopreg.so \
    PYTHONDONTWRITEBYTECODE=1 "build/venvs/$1/bin/python" -m unittest "tests/examples/$1_test.py"
}

# ResNet-18 and BERT, which are 480 MB to download. scikit-image has the photographs.
example_huggingface() {
  run_python_example huggingface huggingface_hub numpy pillow safetensors 'tokenizers>=1,<2' \
    scikit-image
}

# Two replicas on a local cluster. What keeps Ray on the loopback was checked for this version.
example_ray_serve() { run_python_example ray_serve 'ray[serve]==2.61.0' numpy psutil; }

# The Debian package, whole builds as a part of another project, and every way of loading the shim.
example_packaging() {
  need dpkg-dev file
  build release installed_targets
  OPREG_TEST_EXHAUSTIVE=1 ctest --preset release -R '^install.(debian|loading|package|subproject)$'
}

# The wheel in a fresh environment: a photograph, MXNet's programs, `opreg compare`, Triton, OpenVINO
# and an old glibc.
example_wheel() {
  python/wheel.sh
  need libgomp1 libquadmath0
  need_venv wheel-test huggingface_hub numpy safetensors scikit-image
  build release host
  PYTHONDONTWRITEBYTECODE=1 build/venvs/wheel-test/bin/python -m unittest tests/examples/wheel_test.py
}

# The quick tests, with the newest compiler and libraries of conda-forge. It has no HighwayHash or
# stb, and its minizip is a fork.
example_newest() (
  need_for newest
  need_conda newest gxx_linux-64 cli11 dlpack eigen gtest libabseil libhwy libjpeg-turbo libpng \
    nlohmann_json tbb-devel zlib debian:{libhighwayhash,libminizip,libstb}-dev
  use_conda newest
  export LDFLAGS=-Wl,-rpath-link,$PWD/build/conda/newest/lib  # As an active environment has it.
  configure newest -DCMAKE_INSTALL_RPATH="$PWD/build/conda/newest/lib"
  cmake --build --preset newest
  ctest --preset newest
  cmake --install build/newest --prefix build/newest/prefix >/dev/null
  build/newest/prefix/bin/opreg run demo/data --repeat 1
  build/newest/prefix/bin/opreg exec -- build/newest/examples/threads \
    demo/data/{digits-symbol.json,digits-0020.params,held_out.nd}
)

mapfile -t all < <(compgen -A function example_ | cut -d_ -f2-)
(($#)) || set -- "${all[@]}"
for name; do
  declare -F "example_$name" >/dev/null || misuse "expected some of '${all[*]}', found '$name'"
done
for name; do
  say "Example $name"
  "example_$name"
done
