find_package(Threads REQUIRED)

# The public headers, for users and for ourselves.
add_library(opreg_headers INTERFACE)
target_include_directories(opreg_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(opreg_headers INTERFACE cxx_std_20)
target_compile_options(opreg_headers INTERFACE ${sanitize_flag})
target_link_options(opreg_headers INTERFACE ${sanitize_flag})

# nnvm's headers lie in a folder of their own, so that only those who ask for them find them.
add_library(opreg_nnvm INTERFACE)
target_include_directories(opreg_nnvm INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/opreg/compat>)
target_link_libraries(opreg_nnvm INTERFACE opreg_headers)
add_library(opreg::nnvm ALIAS opreg_nnvm)

# Compiles the sources of the given folders once, for both the shared and the static libraries.
function(opreg_objects name)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX /registry/no_builtins.cc$)
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC opreg_headers Threads::Threads)
endfunction()

function(opreg_library name type output_name)
  add_library(${name} ${type})
  foreach(objects IN LISTS ARGN)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  target_link_libraries(${name} PUBLIC opreg_headers Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${output_name} LINKER_LANGUAGE CXX)
  if(type STREQUAL SHARED)
    set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
    set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
                          SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
    # nodelete: worker threads, fork handlers and the registry all point into the library.
    # -Bsymbolic-functions: our calls stay ours when the real MXNet is loaded too.
    # --as-needed: Abseil's targets bring some thirty libraries, of which we call a few.
    target_link_options(${name} PRIVATE
                        LINKER:--version-script=${exports},-z,nodelete,-Bsymbolic-functions,--as-needed)
  endif()
endfunction()

# The registry is a library of its own too. It takes from base/ what needs no other library.
set(registry_base base/c_boundary.cc base/error.cc base/process_lock.cc base/text.cc)
opreg_objects(opreg_registry_objects registry)
target_sources(opreg_registry_objects PRIVATE ${registry_base})
opreg_compile_by_folder(opreg_registry_objects)
add_library(opreg_registry_only_objects OBJECT registry/no_builtins.cc)
target_include_directories(opreg_registry_only_objects PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opreg_registry_only_objects PRIVATE opreg_headers)
opreg_library(opreg_registry SHARED opreg_registry
              opreg_registry_objects opreg_registry_only_objects)
opreg_library(opreg_registry_static STATIC opreg_registry
              opreg_registry_objects opreg_registry_only_objects)
add_library(opreg::registry ALIAS opreg_registry)
add_library(opreg::registry_static ALIAS opreg_registry_static)
if(OPREG_REGISTRY_ONLY)
  return()
endif()

find_package(absl REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(TBB REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(OPREG_HIGHWAYHASH_INCLUDE_DIR highwayhash/highwayhash_target.h REQUIRED)
find_library(OPREG_HIGHWAYHASH_LIBRARY libhighwayhash.a REQUIRED)
# The archive, so that a host's own minizip, whose structures differ in some forks, is never called.
find_path(OPREG_MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(OPREG_MINIZIP_LIBRARY libminizip.a REQUIRED)
find_path(OPREG_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

set(abseil absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::strings)

opreg_objects(opreg_runtime_objects base graph format ops compiler backends/cpu runtime quantize
              frontend capi)
get_target_property(sources opreg_runtime_objects SOURCES)
list(TRANSFORM registry_base PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM sources ${registry_base})
set_target_properties(opreg_runtime_objects PROPERTIES SOURCES "${sources}")
target_include_directories(opreg_runtime_objects SYSTEM PRIVATE
                           ${OPREG_HIGHWAYHASH_INCLUDE_DIR} ${OPREG_DLPACK_INCLUDE_DIR}
                           ${OPREG_MINIZIP_INCLUDE_DIR})
target_link_libraries(opreg_runtime_objects
                      PRIVATE ${abseil} TBB::tbb hwy::hwy nlohmann_json::nlohmann_json Eigen3::Eigen ZLIB::ZLIB)
set_source_files_properties(capi/model.cc PROPERTIES
                            COMPILE_DEFINITIONS OPREG_VERSION="${PROJECT_VERSION}")
# Eigen starts no threads, never aborts, keeps off the stack, and gives the same bits whatever the
# size of the caches. Its own namespace keeps it apart from a host's Eigen in a static link.
set_property(SOURCE ops/common/dense_algebra.cc ops/linalg/fourier.cc PROPERTY COMPILE_DEFINITIONS
             Eigen=OpregEigen EIGEN_DONT_PARALLELIZE EIGEN_NO_DEBUG EIGEN_STACK_ALLOCATION_LIMIT=0
             EIGEN_NO_CPUID EIGEN_MPL2_ONLY)
# Highway compiles each of these several times over.
file(GLOB simd_sources CONFIGURE_DEPENDS backends/cpu/simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Later releases add four kinds of AVX-512. They would double the time of these files, which choose
# among the extensions themselves. All that include Highway must agree on its targets.
set(unused_targets "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND hwy_VERSION VERSION_GREATER 1.0.3)
  list(APPEND unused_targets "(HWY_AVX3-1)")
endif()
# A sanitizer finds nothing new in SSSE3, which takes the same paths through these files as SSE4,
# and nothing at all in code that its tests cannot run.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND OPREG_BUILD_TESTS AND OPREG_SANITIZE)
  list(APPEND unused_targets HWY_SSSE3)
  file(STRINGS /proc/cpuinfo avx512_flags REGEX " avx512f " LIMIT_COUNT 1)
  if(NOT avx512_flags)
    list(APPEND unused_targets HWY_AVX3)
  endif()
endif()
set(highway_targets "")
if(unused_targets)
  list(JOIN unused_targets + sum)
  set(highway_targets "HWY_DISABLED_TARGETS=(${sum})")
endif()
set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_DEFINITIONS ${highway_targets})
# Quantised results must not depend on whether the processor fuses a multiplication and an addition.
set_source_files_properties(backends/cpu/simd/bytes.cc ops/common/quantized_convolution.cc
                            PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# Unoptimised, their tiles would not stay in registers, and a debug build would crawl.
set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Debug>:-O2>
             ${hot_loop_options})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # This pass, which is off on x86-64, moves loads ahead until the sums spill.
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-schedule-insns)
endif()
opreg_compile_by_folder(opreg_runtime_objects)
if(OPREG_SANITIZE MATCHES thread)
  set_source_files_properties(base/tbb_pool.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()

opreg_library(opreg SHARED opreg opreg_registry_objects opreg_runtime_objects)
opreg_library(opreg_static STATIC opreg opreg_registry_objects opreg_runtime_objects)
foreach(library opreg opreg_static)
  target_link_libraries(${library} PRIVATE ${abseil} TBB::tbb hwy::hwy
                        ${OPREG_HIGHWAYHASH_LIBRARY} ${OPREG_MINIZIP_LIBRARY} ZLIB::ZLIB)
endforeach()
add_library(opreg::opreg ALIAS opreg)
add_library(opreg::static ALIAS opreg_static)

# For the command line, tests and benchmarks, which also use the private headers.
add_library(opreg_internal INTERFACE)
target_include_directories(opreg_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opreg_internal INTERFACE opreg_static ${abseil} hwy::hwy)
target_compile_definitions(opreg_internal INTERFACE ${highway_targets})
