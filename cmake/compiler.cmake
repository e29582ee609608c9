# Settings for all of opreg's own targets, in this folder and below.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_compile_options(-Wall -Wextra -Wpedantic $<$<BOOL:${OPREG_WERROR}>:-Werror>)
# g++ 12 raises these falsely from inside the standard library's containers.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# Provenance then names files relative to the project, wherever it was built. The second form is
# what ccache makes of the paths in a preset's folder.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/= -fmacro-prefix-map=../../=)
# The tuned kernels unroll by hand what matters, so -O3 would only cost build time and size.
# A parent project that names no build type gets an optimised opreg too.
add_compile_options($<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Plain C++ then computes as it does on x86-64. Kernels that want a fused multiply-add ask for it.
  add_compile_options(-ffp-contract=off -fsigned-char)
  # One Highway target, NEON. The kernels keep vectors in arrays, which SVE's types do not allow.
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC
                          "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()

# Copies of a plug-in are told by this to be one, and not every linker writes it unasked.
add_link_options(LINKER:--build-id)

set(sanitize_flag "")  # Users of the libraries must pass it too.
if(OPREG_SANITIZE)
  set(sanitize_flag -fsanitize=${OPREG_SANITIZE})
  add_compile_options(${sanitize_flag} -fno-sanitize-recover=all -O1 -g1 -fno-omit-frame-pointer)
  add_compile_definitions(OPREG_SANITIZED)
  add_link_options(${sanitize_flag})
endif()
# With ASan, building for the tests takes several times as long as running them. Calls in place of
# inline checks, and -Og, find the same faults and save two fifths of that.
set(hot_loop_options "")  # Undo that, for the files in which the tests do spend time.
if(OPREG_BUILD_TESTS AND OPREG_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Og --param=asan-instrumentation-with-call-threshold=0)
  set(hot_loop_options -O1 --param=asan-instrumentation-with-call-threshold=7000)
  # UBSan's records hold two million pointers, which each start of a test would have to relocate.
  add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()

# g++ then first collects its garbage at 1 GiB, which saves about a tenth of these builds.
if(OPREG_BUILD_TESTS)
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)
endif()

# Most of the time of a file goes into the same headers and templates as in its neighbours. So they
# are compiled as one, and the names that they keep to themselves must differ. A file with options of
# its own stays apart.
function(opreg_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPREG_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # g++ takes an included file for a header, whose types others might see.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
