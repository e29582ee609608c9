# Plug-ins and kernel dispatch in the whole runtime. ../registry has what needs only the registry.
set(plugins ${PROJECT_BINARY_DIR}/tests/test_plugins)

foreach(name runtime traits)
  add_library(${name}_plugin MODULE ${name}_plugin.cc)
  set_target_properties(${name}_plugin PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${plugins})
  target_link_libraries(${name}_plugin PRIVATE opreg::opreg)
endforeach()

opreg_test(dispatch dispatch_test.cc)
opreg_test(traits traits_test.cc)
opreg_test(plugin_stress stress_test.cc)
foreach(program dispatch_test traits_test plugin_stress_test)
  set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
  target_compile_definitions(${program} PRIVATE OPREG_TEST_PLUGINS="${plugins}")
  add_dependencies(${program} runtime_plugin traits_plugin)
endforeach()
add_dependencies(stress_tests plugin_stress_test)
set_tests_properties(plugin_stress PROPERTIES LABELS stress)

add_executable(local_host local_host.cc)
set_target_properties(local_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(local_host PRIVATE opreg_headers ${CMAKE_DL_LIBS})
add_dependencies(local_host runtime_plugin)
add_test(NAME plugins_from_environment
         COMMAND local_host $<TARGET_FILE:opreg> $<TARGET_FILE:runtime_plugin> local_host.so)
