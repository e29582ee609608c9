file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_library(backends_cases OBJECT ${sources})
opreg_compile_by_folder(backends_cases)
target_link_libraries(backends_cases PRIVATE opreg_test_support)
opreg_test(backends $<TARGET_OBJECTS:backends_cases>)

# Highway has one target on Arm, within which the kernels choose their dot products.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  foreach(level neon dotprod)
    add_test(NAME backends.${level} COMMAND backends_test --gtest_brief=1 --gtest_filter=*Int8*
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
    set_tests_properties(backends.${level} PROPERTIES ENVIRONMENT OPREG_MAX_ISA=${level})
  endforeach()
  return()
endif()

# The same cases with 16 lanes, as AVX-512 has. The linker then takes no routines from the archive.
# Once is enough, so this is left out of the slow builds, and out of what clang-tidy sees twice.
if(NOT OPREG_SANITIZE)
  file(GLOB routines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/*.cc)
  add_library(wide_routines OBJECT ${routines})
  target_include_directories(wide_routines BEFORE PRIVATE wide ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(wide_routines PRIVATE opreg_headers)
  target_compile_definitions(wide_routines PRIVATE OPREG_SANITIZED)  # Unrolls nothing.
  target_compile_options(wide_routines PRIVATE -O1)
  set_target_properties(wide_routines PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  opreg_test(wide_backends wide/width_test.cc $<TARGET_OBJECTS:backends_cases>
             $<TARGET_OBJECTS:wide_routines>)
  # Each case runs once, under the name of the baseline, which differs between releases of Highway.
  set_tests_properties(wide_backends PROPERTIES
                       ENVIRONMENT GTEST_FILTER=Wide*:*/SCALAR:*/EMU128:*/SSE2)
endif()
