#!/bin/bash
# ./dev fuzz [MINUTES [TARGET...]]
source "$(dirname "$0")/../tools/common.sh"

minutes=${1:-10} targets=("${@:2}") folder=$PWD/build/fuzz
expect_minutes "$minutes"
((${#targets[@]})) || targets=(symbol parameters attributes operators)
build fuzz
cd tests
for target in "${targets[@]}"; do
  say "Fuzzing $target"
  mkdir -p "$folder/corpus/$target"
  launch fuzz "$folder/opreg_fuzz" --target="$target" -max_total_time=$((60 * minutes)) \
    -timeout=30 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$folder/$target-" "$folder/corpus/$target"
done
