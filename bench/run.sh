#!/bin/bash
# ./dev bench [NAME] runs the function bench_NAME.
source "$(dirname "$0")/../tools/common.sh"

# need_pinned NAME FILE: makes a venv of exactly those packages, and prints its interpreter.
need_pinned() {
  local packages
  mapfile -t packages < <(grep -v '^#' "$2")
  python3 -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' ||
    { say "$2 is for Python 3.11, but python3 is $(python3 --version)"; exit 1; }
  need_venv "$1" --no-deps --no-compile "${packages[@]}" >&2
  echo "$PWD/build/venvs/$1/bin/python"
}

# Fills in those of MXNET_PYTHON and OPREG_LIBRARY that are empty.
need_engines() {
  [[ -n $MXNET_PYTHON ]] || MXNET_PYTHON=$(need_pinned bench-mxnet bench/peers/mxnet-requirements.txt)
  if [[ -z $OPREG_LIBRARY ]]; then
    build release opreg >&2
    OPREG_LIBRARY=$PWD/build/release/libopreg.so
  fi
}

bench_peers() {
  need python3 libgomp1 libquadmath0
  local -x PYTHONPATH=$PWD:$PWD/python LIBMXNET=${LIBMXNET:-} \
    MXNET_PYTHON=${MXNET_PYTHON:-} OPREG_LIBRARY=${OPREG_LIBRARY:-}
  in_caller_dir python3 -m bench.peers.options "$@"
  [[ ! " $* " =~ \ (-h|--help)\  ]] || return 0
  local python=${PEERS_PYTHON:-}
  [[ -n $python ]] || python=$(need_pinned bench-peers bench/peers/requirements.txt)
  need_engines
  cd "$caller_dir"
  [[ -n $LIBMXNET ]] || LIBMXNET=$("$MXNET_PYTHON" -c \
    'import sysconfig; print(sysconfig.get_path("platlib") + "/mxnet/libmxnet.so")')
  "$python" -m bench.peers "$@"
}

bench_sweep() {
  need python3 libgomp1 libquadmath0
  local -x PYTHONPATH=$PWD MXNET_PYTHON=${MXNET_PYTHON:-} OPREG_LIBRARY=${OPREG_LIBRARY:-}
  python3 -m bench.sweep.options "$@"
  [[ ! " $* " =~ \ (-h|--help)\  ]] || return 0
  need_engines
  in_caller_dir "$MXNET_PYTHON" -m bench.sweep "$@"
}

bench_frontend() {
  need_mxnet
  build release opreg_mxnet
  build/venvs/mxnet/bin/python -B -m bench.frontend build/release/mxnet/lib/libmxnet.so
}

bench_serving() {
  need python3 wrk
  need_server
  in_caller_dir python3 -B "$PWD/bench/serving.py" "$@"
}

bench_scaling() {
  build bench-scaling
  build/bench-scaling/scaling_bench
}

bench_registry() {
  local libmxnet=${1:-${LIBMXNET:-}}
  [[ -z $libmxnet ]] || libmxnet=$(in_caller_dir realpath -e -- "$libmxnet")
  build bench-registry
  build/bench-registry/registry_bench ${libmxnet:+"$libmxnet"}
}

if declare -F "bench_${1:-}" >/dev/null; then "bench_$1" "${@:2}"; else bench_peers "$@"; fi
