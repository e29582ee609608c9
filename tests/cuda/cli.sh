#!/bin/bash
# usage: cli.sh OPREG MODULE_ON_FAKE
set -euo pipefail
opreg=$1 fake=$2 models=data/formats

# expect PATTERN COMMAND...
expect() {
  local output
  output=$("${@:2}")
  grep -qE "$1" <<<"$output" || { printf 'Expected "%s" in:\n%s\n' "$1" "$output"; exit 1; }
}

# The program finds the real module by itself, and inspecting needs no GPU.
expect 'On the host +nothing' "$opreg" inspect $models/v1_9 --device gpu
expect "On the host +Convolution: '" "$opreg" inspect $models/v1_9_fp64 --dtype float64 --device gpu

export OPREG_CUDA_MODULE=$fake
expect '3 callers on gpu:0, gpu:3, cpu,' "$opreg" run $models/v1_9 --repeat 2 --device gpu:0,gpu:3,cpu

# The fake rounds to TF32 as a GPU does.
mean() { "$opreg" run $models/v1_9 --repeat 1 --device gpu --output fc --json "$@" | grep '"mean"'; }
exact=$(mean)
rounded=$(mean --tf32)
[[ $exact != "$rounded" ]] || { echo "--tf32 changes nothing: $exact"; exit 1; }

# A profile lists the GPU's steps, and does not compare them with the CPU's peak.
profile=("$opreg" profile "$models/v1_9" --repeat 2 --device gpu:3 --tf32)
expect '^Device +gpu:3$' "${profile[@]}"
expect '^Operator +Kernel +Steps +ms +Time +GFLOP/s$' "${profile[@]}"
expect '^_opreg_conv +cudnn ' "${profile[@]}"
expect '"peak_gflops_per_second": null' "${profile[@]}" --json
