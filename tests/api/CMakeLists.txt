opreg_test(api errors_test.cc graph_test.cc isolation_test.cc model_test.cc options_test.cc
           quantize_test.cc)
target_include_directories(api_test SYSTEM PRIVATE ${OPREG_DLPACK_INCLUDE_DIR})

opreg_test(api_stress stress_test.cc)
set_tests_properties(api_stress PROPERTIES LABELS stress)
add_dependencies(stress_tests api_stress_test)
