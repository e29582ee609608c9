# These need only opreg::registry.
set(plugins ${PROJECT_BINARY_DIR}/tests/test_plugins)

function(opreg_registry_test name)
  add_executable(${name}_test ${ARGN})
  opreg_compile_by_folder(${name}_test)
  set_target_properties(${name}_test PROPERTIES ENABLE_EXPORTS ON
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_test PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name}_test PRIVATE OPREG_TEST_PLUGINS="${plugins}")
  target_link_libraries(${name}_test PRIVATE opreg::registry_static GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

# opreg_registry_plugin(NAME SOURCE LIBRARY) defines the macro NAME, in capitals, for SOURCE.
function(opreg_registry_plugin name source library)
  add_library(${name}_plugin MODULE plugins/${source})
  set_target_properties(${name}_plugin PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${plugins})
  string(TOUPPER ${name} macro)
  target_compile_definitions(${name}_plugin PRIVATE ${macro})
  target_link_libraries(${name}_plugin PRIVATE ${library})
  add_dependencies(registry_test ${name}_plugin)
endfunction()

opreg_registry_test(registry semantics_test.cc model_test.cc plugin_test.cc)
opreg_registry_plugin(good good.cc opreg::registry)
foreach(name foreign newer other_library unresolved throwing)
  opreg_registry_plugin(${name} bad.cc opreg::registry)
endforeach()
opreg_registry_plugin(own_copy bad.cc opreg::registry_static)
target_link_options(own_copy_plugin PRIVATE LINKER:--exclude-libs,ALL)

opreg_registry_test(registry_stress threads_test.cc stress_test.cc)
add_dependencies(registry_stress_test good_plugin)
add_dependencies(stress_tests registry_stress_test)
set_tests_properties(registry_stress PROPERTIES LABELS stress)

opreg_registry_test(nnvm nnvm_test.cc)
target_link_libraries(nnvm_test PRIVATE opreg::nnvm)
add_dependencies(stress_tests nnvm_test)
set_tests_properties(nnvm PROPERTIES LABELS stress)

add_executable(racy_table racy_table.cc)
set_target_properties(racy_table PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
if(OPREG_SANITIZE MATCHES thread)
  add_dependencies(stress_tests racy_table)
  add_test(NAME racy_table COMMAND racy_table)
  set_tests_properties(racy_table PROPERTIES LABELS stress
                       PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()

add_library(right_types OBJECT wrong_types.cc)
target_link_libraries(right_types PRIVATE opreg_headers)
if(NOT OPREG_SANITIZE)
  foreach(macro TEXT_FOR_INT REAL_FOR_INT REAL_IN_GROUP TEXT_FOR_BOOL OTHER_MAP)
    string(TOLOWER wrong_type_${macro} name)
    add_test(NAME ${name}
             COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${macro}
                     -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/wrong_types.cc)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT LC_ALL=C PASS_REGULAR_EXPRESSION
                         "wrong_types.cc:[0-9:]+ error: [^\n]*(no matching|deleted)")
  endforeach()

  add_test(NAME registry_configures_alone
           COMMAND ${CMAKE_COMMAND} --fresh -G ${CMAKE_GENERATOR} -S ${PROJECT_SOURCE_DIR} -B alone
                   -DOPREG_REGISTRY_ONLY=ON -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON
                   -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON -DCMAKE_DISABLE_FIND_PACKAGE_absl=ON
                   -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON)
endif()
