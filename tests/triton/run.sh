#!/bin/bash
# ./dev test triton [ARGUMENT...]: the back end, as it is installed, in the real server.
source "$(dirname "$0")/../../tools/common.sh"

need_triton
need_venv tritonclient 'tritonclient[http,grpc]==2.75.0'
build release triton_tests
prefix=$PWD/build/release/tests/triton/prefix
rm -rf "$prefix"
for component in runtime cli triton; do
  cmake --install build/release --prefix "$prefix" --component "$component" >/dev/null
done
say "Serving with Triton"
PATH=$prefix/bin:$PATH OPREG_BUILD=$PWD/build/release \
  build/venvs/tritonclient/bin/python -B -m unittest discover -s tests/triton -p '*_test.py' "$@"
