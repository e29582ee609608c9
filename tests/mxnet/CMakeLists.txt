# MXNet's c_api.h, from C++. The tests with its Python package are for run.sh.
opreg_test(mxnet c_api_test.cc)

opreg_test(mxnet_stress stress_test.cc)
set_tests_properties(mxnet_stress PROPERTIES LABELS stress)
add_dependencies(stress_tests mxnet_stress_test)

# In a child, a sanitizer's allocator may be locked by a thread that the fork left behind.
if(NOT OPREG_SANITIZE)
  opreg_test(mxnet_fork fork_test.cc)
endif()
