# These need only opreg::registry.
set(plugins ${PROJECT_BINARY_DIR}/tests/test_plugins)

function(opreg_registry_test name)
  add_executable(${name}_test ${ARGN})
  set_target_properties(${name}_test PROPERTIES ENABLE_EXPORTS ON
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name}_test PRIVATE OPREG_TEST_PLUGINS="${plugins}")
  target_link_libraries(${name}_test PRIVATE opreg::registry_static GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

opreg_registry_test(registry semantics_test.cc)
