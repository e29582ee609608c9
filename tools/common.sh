# What ./dev and the scripts under it share. Sourcing it moves to the root of the project.
set -euo pipefail
shopt -s inherit_errexit

caller_dir=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."

library_packages=(g++ cmake ninja-build ccache pkgconf
                  libabsl-dev libdlpack-dev libeigen3-dev libhighwayhash-dev libhwy-dev
                  libminizip-dev libtbb-dev nlohmann-json3-dev zlib1g-dev)
product_packages=("${library_packages[@]}" libcli11-dev libjpeg-dev libpng-dev libstb-dev)
test_packages=("${product_packages[@]}" git libgtest-dev libgmock-dev
               locales python3 python3-numpy qemu-user)

jobs=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=$jobs CTEST_PARALLEL_LEVEL=$jobs
# g++ 12's runtime takes an opened library's thread-local block for one of glibc 2.19's if it starts
# 16 bytes into a page, and LeakSanitizer then crashes. It finds those blocks without that guess.
# The test preset asan says the same.
export ASAN_OPTIONS="intercept_tls_get_addr=0 ${ASAN_OPTIONS:-}"

say() { echo "==> $*" >&2; }
misuse() { echo "./dev: $*" >&2; ./dev help >&2; exit 2; }
has_gpu() { nvidia-smi -L 2>/dev/null | grep -q ^GPU; }
in_caller_dir() { (cd "$caller_dir" && "$@"); }
expect_minutes() { [[ $1 =~ ^[1-9][0-9]*$ ]] || misuse "expected a number of minutes, found '$1'"; }

# need PACKAGE...: installs those of the Debian packages that are missing.
need() {
  command -v dpkg-query >/dev/null || { say "Not Debian: assuming that you have $*"; return; }
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "Installing ${missing[*]} with ${as_root[*]:+sudo }apt-get"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

# need_venv NAME PACKAGE...: makes build/venvs/NAME, with those packages from PyPI.
need_venv() {
  local folder=build/venvs/$1 packages=("${@:2}")
  [[ $(cat "$folder/installed" 2>/dev/null) != "${packages[*]}" ]] || return 0
  need python3-venv
  say "Installing ${packages[*]} from PyPI into $folder"
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
  echo "${packages[*]}" >"$folder/installed"
}

# need_conda NAME PACKAGE...: makes the prefix build/conda/NAME, with those packages from conda-forge.
# Of a PACKAGE that is written debian:NAME, it gets a copy of Debian's files. That keeps
# /usr/include, with the headers of another glibc, from conda-forge's compiler.
need_conda() {
  local prefix=$PWD/build/conda/$1 package conda=() debian=()
  [[ $(cat "$prefix/installed" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v micromamba >/dev/null ||
    { say "This needs micromamba on the PATH, to install a compiler from conda-forge"; exit 1; }
  for package in "${@:2}"; do
    if [[ $package == debian:* ]]; then debian+=("${package#*:}"); else conda+=("$package"); fi
  done
  say "Installing ${conda[*]} from conda-forge into build/conda/$1"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "${conda[@]}"
  if ((${#debian[@]})); then
    need "${debian[@]}"
    dpkg-query --listfiles "${debian[@]}" | sed -n 's|^/usr/||p' |
      tar -cC /usr --no-recursion --ignore-failed-read --warning=no-failed-read -T - | tar -xC "$prefix"
  fi
  echo "${*:2}" >"$prefix/installed"
}

# use_conda NAME: makes CMake take its compilers and libraries from that prefix.
use_conda() {
  local prefix=$PWD/build/conda/$1 multiarch
  multiarch=$(gcc -print-multiarch)
  export CC=$prefix/bin/$(uname -m)-conda-linux-gnu-gcc CXX=$prefix/bin/$(uname -m)-conda-linux-gnu-g++
  export CMAKE_PREFIX_PATH=$prefix:$prefix/lib/$multiarch/cmake CMAKE_LIBRARY_PATH=$prefix/lib/$multiarch
}

need_mxnet() {
  need libgomp1 libquadmath0
  need_venv mxnet mxnet==1.9.1 numpy==1.23.5 pillow==13.0.0
}

# NVIDIA's package has the real server. Its Python part, and what that needs, are not used.
need_triton() {
  need_venv tritonserver --no-deps nvidia-pytriton==0.7.0
  PATH=$(echo "$PWD"/build/venvs/tritonserver/lib/python*/site-packages/pytriton/tritonserver/bin):$PATH
}

# need_for PRESET
need_for() {
  case $1 in
    demo) need "${library_packages[@]}" ;;
    bench-*) need "${library_packages[@]}" libbenchmark-dev ;;
    install) need "${product_packages[@]}" ;;
    package) need "${product_packages[@]}" dpkg-dev file ;;
    lint) need "${test_packages[@]}" libbenchmark-dev clang-format clang-tidy-22 libclang-rt-22-dev jq ;;
    tsan-clang | fuzz) need "${test_packages[@]}" clang libclang-rt-dev ;;
    *) need "${test_packages[@]}" ;;
  esac
}

# configure PRESET [OPTION...]
configure() {
  need_for "$1"
  cmake --preset "$@" >/dev/null
}

# build PRESET [TARGET]
build() {
  configure "$1"
  say "Building $1"
  cmake --build --preset "$1" ${2:+--target "$2"}
}

# Puts Triton on the PATH, and an `opreg` that can start it.
need_server() {
  need_triton
  build install
  PATH=$PWD/build/install/bin:$PATH
}

# launch PRESET COMMAND...
launch() {
  # These sanitizers cannot start under the wide address randomisation of recent kernels.
  local launcher=()
  if [[ $1 != release ]] && setarch -R true 2>/dev/null; then launcher=(setarch -R); fi
  "${launcher[@]}" "${@:2}"
}
