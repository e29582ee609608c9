#!/bin/bash
# ./dev stress [MINUTES]
source "$(dirname "$0")/../tools/common.sh"

minutes=${1:-10}
expect_minutes "$minutes"
build tsan
build tsan-clang
export OPREG_STRESS_SEED=${OPREG_STRESS_SEED:-$((SRANDOM / 2))}
export OPREG_STRESS_SECONDS=${OPREG_STRESS_SECONDS:-5}
for ((end = SECONDS + 60 * minutes; SECONDS < end; OPREG_STRESS_SEED++)); do
  say "OPREG_STRESS_SEED=$OPREG_STRESS_SEED OPREG_STRESS_SECONDS=$OPREG_STRESS_SECONDS"
  launch tsan ctest --preset tsan
  launch tsan-clang ctest --preset tsan-clang
done
