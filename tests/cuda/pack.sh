#!/bin/bash
# usage: pack.sh BUILD FOLDER
#
# Gathers what the tests on hardware need, but for NVIDIA's libraries and those of any Linux system.
set -euo pipefail
root=$(dirname "$0")/../..
build=$1 folder=$2

rm -rf "$folder"
mkdir -p "$folder"/{bin,lib,data}
cp "$build"/{tests/cuda_hardware_test,bin/opreg} "$folder/bin"
cp -L "$build"/{libopreg.so.0,libopreg_cuda.so} "$folder/lib"
strip --strip-unneeded "$folder"/{bin,lib}/*
ldd "$folder"/bin/* | awk '$1 ~ /^lib(absl_.*|tbb|hwy|jpeg|stb|z)\./ { print $3 }' | sort -u |
  xargs -r cp -L -t "$folder/lib"
cp -r "$root"/tests/data/{ops,formats} "$folder/data"
cp -r "$root"/{bench/gpu.py,python/opreg} "$folder"
cp "$root/tests/cuda/on_hardware.sh" "$folder/run.sh"
echo "$folder has $(du -sm "$folder" | cut -f1) MB. On a machine with a GPU, start its run.sh."
