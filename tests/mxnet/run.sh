#!/bin/bash
# ./dev test mxnet
source "$(dirname "$0")/../../tools/common.sh"

need_mxnet
build release opreg_mxnet
cmake --build --preset release --target opreg_image opreg_cli
say "Running MXNet's Python package on opreg"
MXNET_LIBRARY_PATH=$PWD/build/release/mxnet/lib/libmxnet.so \
  build/venvs/mxnet/bin/python -B -m unittest discover -s tests/mxnet -p '*_test.py'
