opreg_test(threads same_bits_test.cc)
set_tests_properties(threads PROPERTIES LABELS stress)
add_dependencies(stress_tests threads_test)
