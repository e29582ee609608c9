file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
opreg_test(runtime ${sources})
set_tests_properties(runtime PROPERTIES LABELS stress)
add_dependencies(stress_tests runtime_test)
