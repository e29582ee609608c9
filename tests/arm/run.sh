#!/bin/bash
# usage: run.sh arm|arm-quick
# Cross-compiles for 64-bit Arm, and runs tests under qemu on each level of its instruction set.
source "$(dirname "$0")/../../tools/common.sh"

# unpack_root PACKAGE...: unpacks those arm64 packages, and what they need, into build/arm-root.
# apt works in a folder of its own, so the machine's packages and architectures stay as they are.
unpack_root() {
  local root=$PWD/build/arm-root archive link
  [[ $(cat "$root/unpacked" 2>/dev/null) != "$*" ]] || return 0
  say "Unpacking Debian's arm64 libraries into build/arm-root"
  rm -rf "$root"
  local state=$root/apt
  mkdir -p "$state"/{lists,archives}/partial "$state/config"
  touch "$state/status"
  # The machine's mirrors and proxies apply, but not its hooks, which act on the machine itself.
  { apt-config dump | grep -Ev '^(APT::Architecture|(APT::Update|DPkg)::P(re|ost)-|Binary|CommandLine)'
    echo "APT::Architecture arm64; APT::Architectures { arm64; }; APT::Sandbox::User \"$(id -un)\";"
    echo "Dir::State \"$state\"; Dir::State::status \"$state/status\"; Dir::Cache \"$state\";"
    echo "Dir::Etc::Parts \"$state/config\"; Dir::Etc::Main \"$state/config/none\";"
  } >"$state/apt.conf"
  APT_CONFIG=$state/apt.conf apt-get update -qq
  APT_CONFIG=$state/apt.conf apt-get install -qq --download-only --no-install-recommends "$@"
  for archive in "$state"/archives/*.deb; do dpkg-deb --extract "$archive" "$root"; done
  rm -r "$state"
  find "$root" -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
  echo "$*" >"$root/unpacked"
}

preset=$1
if [[ $(uname -m) == aarch64 ]]; then
  say "This machine needs no emulator: the preset release tests each level that it has"
  exec ./dev test release
fi

need "${test_packages[@]}" g++-aarch64-linux-gnu
mapfile -t libraries < <(printf '%s\n' "${test_packages[@]}" | grep -- '-dev$')
unpack_root "${libraries[@]}" libgomp1

# on PROCESSOR TESTS [CASES]: runs the tests that match a regular expression, or some of their cases.
on() {
  say "Testing on an emulated $1"
  QEMU_CPU=$1 GTEST_FILTER=${3:-*} \
    ctest --test-dir "build/$preset" --output-on-failure --no-tests=error -R "^($2)$"
}

cmake --preset "$preset" >/dev/null
say "Building $preset"
cmake --build --preset "$preset"
if [[ $preset == arm ]]; then
  on cortex-a53 'base|ops|backends|threads|host.(Answers|Subnormal|TheCallers|Bits|Threads|Cold).*'
  on neoverse-n1 'backends|ops' '*Int8*:*Quantiz*'
  on max,sve=off 'base|backends.*' '*Int8*:*Bfloat16*:FloatMode*'
else
  # One case for each loop that has code of its own on Arm.
  bytes='*.TakeTheBest*:*.PackTheWindows*:*.SumTheLargest*:*.JoinNarrow*:*.Convert/*'
  floats='*.ConvolutionIn*:*.Skipping*:*.Depthwise/*:*.FunctionsOf*:FloatMode*:*/Pointwise'
  on cortex-a53 'base|backends|threads' "$floats:$bytes:*.ConvolveByWinogradWhere*"
  on neoverse-n1 backends "$bytes"
  on max,sve=off backends "$bytes:*Bfloat16Kernels.ConvolveAny*"
fi
