# run.sh has the tests, since they need Triton from PyPI. They preload this into the server.
add_library(old_triton MODULE old_triton.c)
set_target_properties(old_triton PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_custom_target(triton_tests)
add_dependencies(triton_tests old_triton opreg_registry opreg_triton)
foreach(target opreg_cli opreg_cuda_on_fake)
  if(TARGET ${target})
    add_dependencies(triton_tests ${target})
  endif()
endforeach()
