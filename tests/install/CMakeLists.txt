if(NOT OPREG_INSTALL)
  return()
endif()
find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)

# What the tests install, from this build.
add_custom_target(installed_targets)
add_dependencies(installed_targets opreg opreg_static opreg_registry opreg_registry_static
                 opreg_mxnet opreg_mxnet_predict opreg_triton)

if(TARGET opreg_image)
  add_dependencies(installed_targets opreg_image)
endif()

# The tests build these themselves. This target is for clang-tidy.
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL consumer/uses_nnvm.cc
            consumer/uses_predict_api.c consumer/uses_registry.cc)
target_link_libraries(consumer_sources PRIVATE opreg::nnvm)

# install_test(NAME [PROPERTY VALUE...]) adds the test install.NAME, from NAME_test.py.
function(install_test name)
  add_test(NAME install.${name} COMMAND ${OPREG_PYTHON} -B -m unittest -v ${name}_test
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment OPREG_BUILD=${PROJECT_BINARY_DIR} OPREG_SANITIZE=${OPREG_SANITIZE}
      OPREG_VERSION=${PROJECT_VERSION} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
      CMAKE_GENERATOR=${CMAKE_GENERATOR})
  set_tests_properties(install.${name} PROPERTIES ENVIRONMENT "${environment}"
                       SKIP_REGULAR_EXPRESSION "Ran 0 tests" ${ARGN})
endfunction()

if(OPREG_SANITIZE)
  install_test(sanitized LABELS stress)
  add_dependencies(stress_tests installed_targets)
elseif(TARGET opreg_cli)
  add_dependencies(installed_targets opreg_cli softshrink host host_with_mxnet
                   linked_with_opreg_mxnet)
  if(TARGET opreg_cuda)
    add_dependencies(installed_targets opreg_cuda)
  endif()
  foreach(name package dropin exec options loading subproject debian)
    install_test(${name})
  endforeach()
endif()
