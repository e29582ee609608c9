#!/bin/bash
# ./dev test graphs
source "$(dirname "$0")/../../tools/common.sh"

need_mxnet
build release opreg
say "Comparing random graphs with MXNet"
MXNET_SUBGRAPH_BACKEND=NONE DMLC_LOG_STACK_TRACE_DEPTH=0 PYTHONPATH=$PWD/python \
  OPREG_LIBRARY=$PWD/build/release/libopreg.so \
  build/venvs/mxnet/bin/python -B -m unittest discover -s tests/graphs -p '*_test.py' 2>&1 |
  grep -v 'MXNET_SUBGRAPH_BACKEND=NONE is detected'  # MXNet says so for each graph.
