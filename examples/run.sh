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

mapfile -t all < <(compgen -A function example_ | cut -d_ -f2-)
(($#)) || set -- "${all[@]}"
for name; do
  declare -F "example_$name" >/dev/null || misuse "expected some of '${all[*]}', found '$name'"
done
for name; do
  say "Example $name"
  "example_$name"
done
