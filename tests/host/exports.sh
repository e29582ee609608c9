#!/bin/bash
# usage: exports.sh LIBRARY [--record]
#
# Checks that the library exports the C functions that the public headers declare, names in opreg::,
# and nothing else, and that nothing in exports.txt has disappeared. --record adds to that list.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$0")

symbols=$(nm --dynamic --defined-only --demangle "$1" | cut -d' ' -f2-)
names=$(cut -d' ' -f2- <<<"$symbols" | sort -u)
# Which inline functions and templates are emitted is up to the compiler.
functions=$(sed -n 's/^T //p' <<<"$symbols" | sort -u)
[[ ${2:-} != --record ]] || sort -u -o "$here/exports.txt" "$here/exports.txt" - <<<"$functions"

c_name='(MX|NN|Opreg)[A-Za-z0-9]+'
declared=$(cat "$here"/../../include/opreg/*.h | grep -E '^[A-Z_]+_(DLL|API) ' |
           grep -oE "\b$c_name\(" | tr -d '(' | sort -u)
others=$(grep -vE '^((typeinfo|typeinfo name|vtable) for |[^(]* )?opreg::' <<<"$names")

status=0
expect_none() { [[ -z $2 ]] || { printf '%s:\n%s\n' "$1" "$2"; status=1; }; }
expect_none "Exported, but not part of the API" "$(comm -23 - <(echo "$declared") <<<"$others")"
expect_none "Declared, but not exported" "$(comm -13 - <(echo "$declared") <<<"$others")"
expect_none "No longer exported" "$(comm -23 "$here/exports.txt" - <<<"$functions")"
# A host may bring another Abseil, so each name that we import must be in the namespace of a version.
expect_none "Imported from any Abseil" "$(nm --dynamic --undefined-only --demangle "$1" | cut -c20- |
  grep -i '^absl' | grep -vE '^absl::(debian|lts_)[0-9]+::|_(debian|lts_)[0-9]+$')"
exit $status
