"""Writes operator cases with MXNet 1.9.1. See ../README.md."""

import os
import warnings

# These must be set before MXNet is loaded.
os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MXNET_ENGINE_TYPE="NaiveEngine",
    MXNET_SUBGRAPH_VERBOSE="0",
)
warnings.simplefilter("ignore")
