find_package(CUDAToolkit 12 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  return()
endif()
find_package(Threads REQUIRED)

# Link it in place of cudart, cuDNN and cuBLAS. It is shared, so that a test and the module that it
# loads see one machine.
add_library(opreg_cuda_fake SHARED arithmetic.cc control.cc cublas.cc cudnn_convolution.cc
            cudnn_descriptors.cc devices.cc events.cc graphs.cc launch.cc machine.cc memory.cc
            stream.cc)
opreg_compile_by_folder(opreg_cuda_fake)
set_target_properties(opreg_cuda_fake PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set_source_files_properties(arithmetic.cc PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(opreg_cuda_fake INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(opreg_cuda_fake SYSTEM PUBLIC
                           ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(opreg_cuda_fake PRIVATE Threads::Threads)
# A version on its symbols keeps the module's calls from a real cudart in the host, such as Triton's.
target_link_options(opreg_cuda_fake PRIVATE LINKER:-z,nodelete,--default-symver)

# Its own tests. Those of descriptors also run on the real cuDNN, which shows that the two agree.
add_library(cudnn_descriptor_cases OBJECT tests/descriptors_test.cc)
target_include_directories(cudnn_descriptor_cases SYSTEM PRIVATE
                           ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(cudnn_descriptor_cases PUBLIC GTest::gtest_main)

add_executable(cuda_fake_test tests/graphs_test.cc tests/libraries_test.cc tests/runtime_test.cc)
opreg_compile_by_folder(cuda_fake_test)
target_link_libraries(cuda_fake_test PRIVATE cudnn_descriptor_cases opreg_cuda_fake)
add_executable(cudnn_descriptors_test)
target_link_libraries(cudnn_descriptors_test PRIVATE cudnn_descriptor_cases ${CUDNN_LIBRARY})
foreach(name cuda_fake cudnn_descriptors)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endforeach()
set_tests_properties(cuda_fake PROPERTIES LABELS stress)
add_dependencies(stress_tests cuda_fake_test)
