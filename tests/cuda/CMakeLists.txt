add_subdirectory(fake)
find_package(CUDAToolkit 12 QUIET)
if(NOT TARGET opreg_cuda_host OR NOT TARGET opreg_cuda_fake)
  return()
endif()

# The real back end, with its kernels compiled for the host and the fake under it.
opreg_join_sources(kernels.cc *.cu)
opreg_cuda_module(opreg_cuda_on_fake ${CMAKE_CURRENT_BINARY_DIR}/kernels.cc)
target_include_directories(opreg_cuda_on_fake BEFORE PRIVATE emulated)
target_compile_options(opreg_cuda_on_fake PRIVATE -O1)
target_link_libraries(opreg_cuda_on_fake PRIVATE opreg_cuda_fake)
set_target_properties(opreg_cuda_on_fake PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# The tests that run on the fake and on hardware alike.
add_library(gpu_tests OBJECT arrays_test.cc detectors_test.cc gpu.cc operators_test.cc
            process_test.cc runs_test.cc)
opreg_compile_by_folder(gpu_tests)
target_include_directories(gpu_tests SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                           PRIVATE ${OPREG_DLPACK_INCLUDE_DIR})
target_link_libraries(gpu_tests PUBLIC opreg_test_support)

add_executable(cuda_test faults_test.cc manners_test.cc on_fake.cc replay_test.cc)
opreg_compile_by_folder(cuda_test)
target_compile_definitions(cuda_test PRIVATE OPREG_TEST_MODULE="$<TARGET_FILE:opreg_cuda_on_fake>")
target_link_libraries(cuda_test PRIVATE gpu_tests opreg_cuda_fake opreg_test_support)
set_target_properties(cuda_test PROPERTIES ENABLE_EXPORTS ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(cuda_test opreg_cuda_on_fake)
set(suites Arrays Detectors Runs Process Manners)
if(NOT OPREG_SANITIZE MATCHES address)  # Too slow there for every change. ./dev gpu runs it.
  list(APPEND suites Operators)
endif()
add_dependencies(stress_tests cuda_test)
add_custom_target(cuda_tests DEPENDS cuda_test cuda_fake_test cudnn_descriptors_test)
foreach(suite IN LISTS suites)
  add_test(NAME cuda.${suite} COMMAND cuda_test --gtest_brief=1 --gtest_filter=Gpu${suite}.*
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  set_tests_properties(cuda.${suite} PROPERTIES LABELS stress)
endforeach()
if(OPREG_SANITIZE MATCHES address)
  set_tests_properties(cuda.Process PROPERTIES ENVIRONMENT OPREG_GPU_COLD_STARTS=10)
endif()

if(NOT OPREG_SANITIZE)
  find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)
  add_test(NAME cuda.python COMMAND ${OPREG_PYTHON} -B -W error -m unittest dlpack_gpu_test
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/python)
  set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/python OPREG_LIBRARY=$<TARGET_FILE:opreg>
      OPREG_CUDA_MODULE=$<TARGET_FILE:opreg_cuda_on_fake>
      OPREG_TEST_CUDA=$<TARGET_FILE:opreg_cuda_fake>)
  set_tests_properties(cuda.python PROPERTIES ENVIRONMENT "${environment}")
endif()

if(NOT TARGET opreg_cuda)
  return()
endif()

if(TARGET opreg_cli)
  add_test(NAME cuda.cli COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli.sh $<TARGET_FILE:opreg_cli>
           $<TARGET_FILE:opreg_cuda_on_fake> WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
  add_dependencies(cuda_tests opreg_cli)
endif()

# The real module. The first is skipped where there is no GPU.
add_executable(cuda_hardware_test on_hardware.cc)
target_link_libraries(cuda_hardware_test PRIVATE gpu_tests opreg_test_support CUDA::cudart_static)
add_executable(cuda_module_test module_test.cc)
target_link_libraries(cuda_module_test PRIVATE opreg GTest::gmock_main)
foreach(name cuda_hardware cuda_module)
  set_target_properties(${name}_test PROPERTIES ENABLE_EXPORTS ON BUILD_RPATH ${PROJECT_BINARY_DIR}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(${name}_test opreg_cuda)
  add_dependencies(cuda_tests ${name}_test)
endforeach()
add_test(NAME cuda.hardware COMMAND cuda_hardware_test --gtest_brief=1
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
set_tests_properties(cuda.hardware PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME cuda.module COMMAND cuda_module_test --gtest_brief=1)
