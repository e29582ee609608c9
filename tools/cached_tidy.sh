#!/bin/bash
# clang-tidy behind ccache, for run-clang-tidy to call from the root of the project.
#
# ccache takes this script for a compiler, and calls it back only if the flags, the configuration or
# a file that clang-tidy read differ from those of every clean run.
set -euo pipefail

tidy=clang-tidy-22  # Earlier ones also match every declaration of the system headers, in twice the time.

if [[ -v TIDY_SOURCE ]]; then  # The call from ccache. The build's flags are for g++.
  # clang would also warn of __COUNTER__, and of what std::stable_sort uses in libstdc++ 12.
  $tidy --quiet "$TIDY_SOURCE" -- "${@:1:$#-1}" -Qunused-arguments -Wno-unknown-warning-option \
    -Wno-c2y-extensions -Wno-deprecated-declarations "-Wp,-MD,$TIDY_RESULT.d" \
    2> >(grep -v 'warnings\? generated' >&2)
  exec echo clean >"$TIDY_RESULT.o"
fi

unit=${*: -1}
[[ $unit != - ]] || exec $tidy "$@"  # To list the checks.
command=$(jq -r --arg unit "$unit" 'map(select(.file == $unit)) | last.command' \
  build/lint/compile_commands.json)
eval "flags=(${command% -o *})"
export TIDY_SOURCE=${unit#"$PWD"/}
export TIDY_RESULT=build/lint/${TIDY_SOURCE//\//_}

# Most of the time goes into the standard headers, so a unity group is checked as a whole. Its files
# are joined, because clang reports unused constants only in the main file.
if [[ $unit == */Unity/* ]]; then
  mapfile -t members < <(sed -n 's/^#include "\(.*\)"$/\1/p' "$unit")
  members=("${members[@]#"$PWD"/}")
  flags+=(-iquote "${members[0]%/*}")
  TIDY_SOURCE=$TIDY_RESULT.cc
  awk 'FNR == 1 { print "#line 1 \"" FILENAME "\"" } 1' "${members[@]}" >"$TIDY_SOURCE"
fi

# clang-tidy ignores #line, so this leads its findings back to their files.
name_files() {
  awk -F: -v joined="$PWD/$TIDY_SOURCE" '
    FILENAME != "-" {
      if (/^#line 1 "/) { split($0, words, "\""); start = FNR }
      if (start) place[FNR] = words[2] ":" FNR - start
      next
    }
    $1 == joined && $2 in place { $0 = place[$2] substr($0, length($1 $2) + 2) } 1' "$TIDY_SOURCE" -
}

CCACHE_DEPEND=1 CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CCACHE_EXTRAFILES=.clang-tidy:$0 \
  CCACHE_COMPILERCHECK="string:$($tidy --version | grep version)" \
  ccache "$0" "${flags[@]:1}" -MD -MF "$TIDY_RESULT.d" -o "$TIDY_RESULT.o" -c "$TIDY_SOURCE" |
  name_files
