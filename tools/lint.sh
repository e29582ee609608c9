#!/bin/bash
# usage: lint.sh lint|format [FILE...]
source "$(dirname "$0")/common.sh"

tools=build/venvs/lint/bin
need_python_tools() { need_venv lint ruff==0.17.8 mypy==2.5.0; }

# unit_of FILE: prints a unit of the build that is the file, or that includes it through others.
unit_of() {
  local files=("$PWD/$1") file names depth
  for ((depth = 0; depth < 8 && ${#files[@]}; ++depth)); do
    printf '%s\n' "${files[@]}" | grep -Fx -m1 -f <(printf '%s\n' "${units[@]}") && return
    names=()
    for file in "${files[@]}"; do
      names+=(-e "\"$file\"")
      while [[ $file == */* ]]; do file=${file#*/} && names+=(-e "\"$file\"" -e "<$file>"); done
    done
    mapfile -t files < <(grep -lF "${names[@]}" "${sources[@]/#/$PWD/}" "${units[@]}")
  done
  say "clang-tidy skips $1, which the build does not use"
}

format_python() {
  need_python_tools
  $tools/ruff check --quiet --select I --fix "$@"
  $tools/ruff format --quiet "$@"
}

format_c() {
  need clang-format
  clang-format -i "$@"
}

lint_python() {
  need_python_tools
  say "ruff and mypy"
  $tools/ruff check "$@"
  $tools/ruff format --check "$@"
  mapfile -t typed < <(printf '%s\n' "$@" | grep -v ^tests/)
  ((${#typed[@]} == 0)) || $tools/mypy "${typed[@]}"
}

lint_c() {
  configure lint
  say "clang-format and clang-tidy"
  clang-format --dry-run --Werror "$@"
  local patterns=(.)
  if [[ $files != "$all_files" ]]; then
    mapfile -t sources < <(grep -E "$c_file" <<<"$all_files")
    mapfile -t units < <(jq -r '.[].file' build/lint/compile_commands.json)
    mapfile -t patterns < <(for file; do unit_of "$file"; done | sed 's/[^[:alnum:]]/\\&/g')
    ((${#patterns[@]})) || return 0
  fi
  run-clang-tidy-22 -quiet -hide-progress -j "$jobs" -p build/lint \
    -clang-tidy-binary tools/cached_tidy.sh "${patterns[@]}"
}

c_file='\.(h|c|cc|cu|cuh)$'
all_files=$(find -- * -path build -prune -o -type f -print)
files=$all_files
(($# == 1)) || files=$(in_caller_dir realpath -e --relative-to="$PWD" -- "${@:2}")
mapfile -t python_files < <(grep -E '\.pyi?$' <<<"$files")
mapfile -t c_files < <(grep -E "$c_file" <<<"$files")
((${#python_files[@]} == 0)) || "$1_python" "${python_files[@]}"
((${#c_files[@]} == 0)) || "$1_c" "${c_files[@]}"
