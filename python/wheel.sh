#!/bin/bash
# ./dev wheel [PYTHON...]
source "$(dirname "$0")/../tools/common.sh"

(($#)) || set -- python3
[[ $(uname -m) == x86_64 ]] ||
  { say "The manylinux wheel is for x86-64. Here, 'pip wheel .' makes one for this system"; exit 1; }
folder=$PWD/build/wheel tools=$PWD/build/venvs/wheel/bin conda=$PWD/build/conda

need cmake ninja-build ccache pkgconf jq g++
need_venv wheel auditwheel patchelf scikit-build-core
# Debian's packages are those that CI tests with. conda-forge's stand in for those that need a newer
# glibc. Its later builds of oneTBB, and all of Highway, need newer libraries than manylinux_2_28 has.
need_conda wheel gxx_linux-64=12.4 sysroot_linux-64=2.28 libabseil-static=20220623.0 libjpeg-turbo \
  libpng tbb-devel=2021.5.0 tbb=2021.5.0=h924138e_1 zlib debian:{libhwy1,nlohmann-json3-dev} \
  debian:lib{cli11,dlpack,eigen3,highwayhash,hwy,minizip,stb}-dev
need_conda oldest libstdcxx-ng=7.3.0 libgcc-ng=7.3.0 zlib=1.2.11
for package in "$conda"/wheel/conda-meta/{libabseil-static,libjpeg-turbo,libpng,tbb}-[0-9]*.json; do
  cp -rT "$(jq -r .extracted_package_dir "$package")/info/licenses" \
    "$conda/wheel/share/doc/$(jq -r .name "$package")"
done

# As in manylinux's own images, the wheel uses the system's libstdc++, and contains only what the
# oldest one lacks. With a whole copy in each library, each would count exceptions by itself.
mkdir -p "$folder/link"
echo "GROUP(\"$conda/oldest/lib/libstdc++.so.6\" -l:libstdc++.a)" >"$folder/link/libstdc++.so"

say "Building the wheel"
rm -rf "$folder"/opreg-*.whl "$folder/unchecked"
(
  use_conda wheel
  export PATH=$tools:$PATH CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1 CUDAHOSTCXX=$CXX
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
  export LDFLAGS="-L'$folder/link' -Wl,--exclude-libs,libstdc++.a"
  pip wheel --verbose --disable-pip-version-check --no-deps --no-build-isolation \
    -Cbuild-dir="$folder/cmake" \
    -Ccmake.define.OPREG_WHEEL_LICENCES="$conda/wheel/share/doc" --wheel-dir "$folder/unchecked" .
  auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --exclude 'libcu*' \
    --wheel-dir "$folder" "$folder"/unchecked/*.whl
)

for python; do
  in_caller_dir "$python" -m venv --clear "$folder/user"
  say "Testing it on $("$folder/user/bin/python" --version)"
  "$folder/user/bin/pip" install --quiet --disable-pip-version-check "$folder"/opreg-*.whl mypy
  (cd tests/python && env -u PYTHONPATH -u OPREG_LIBRARY "$folder/user/bin/python" -B -W error \
    -m unittest {arrays,dlpack,model,operators,process,quantize,wheel}_test)
done
say "Made $(echo "$folder"/opreg-*.whl)"
