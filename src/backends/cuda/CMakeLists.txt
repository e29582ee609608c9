# libopreg_cuda.so. tests/cuda makes a second module of the same sources, for its fake.
string(TOUPPER ${OPREG_CUDA} wish)
if(NOT wish MATCHES "^(AUTO|IF_FOUND|ON|YES|Y|TRUE|1)$")
  message(FATAL_ERROR "OPREG_CUDA: expected ON, OFF, AUTO or IF_FOUND, but found '${OPREG_CUDA}'")
endif()
if(wish STREQUAL AUTO)
  execute_process(COMMAND nvidia-smi -L OUTPUT_VARIABLE gpus ERROR_QUIET)
  if(NOT gpus MATCHES "(^|\n)GPU")
    message(STATUS "No GPU back end: nvidia-smi lists no GPU. OPREG_CUDA=ON builds it anyway")
    return()
  endif()
endif()

find_package(CUDAToolkit 12 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT (CUDAToolkit_FOUND AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  set(needs "the GPU back end needs CUDA 12 or later, and cuDNN 9, and they were not both found")
  if(wish STREQUAL IF_FOUND)
    message(STATUS "Building for the CPU only: ${needs}")
  elseif(wish STREQUAL AUTO)
    message(WARNING "Building for the CPU only, although there is a GPU: ${needs}")
  else()
    message(FATAL_ERROR "OPREG_CUDA is ${OPREG_CUDA}, but ${needs}")
  endif()
  return()
endif()

# Most of the time would go into the same headers again and again, so the files of one kind are
# compiled as one.
function(opreg_join_sources joined pattern)
  file(GLOB sources RELATIVE ${PROJECT_SOURCE_DIR}/src CONFIGURE_DEPENDS
       ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${pattern})
  list(TRANSFORM sources REPLACE ".+" "#include \"\\0\"  // NOLINT(bugprone-suspicious-include)\n")
  string(JOIN "" content ${sources})
  file(CONFIGURE OUTPUT ${joined} CONTENT "${content}")
endfunction()

# Makes a module of the host's code and of `kernels`.
function(opreg_cuda_module name kernels)
  add_library(${name} MODULE ${kernels})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_link_libraries(${name} PRIVATE opreg_cuda_host)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
endfunction()

opreg_join_sources(host.cc *.cc)
add_library(opreg_cuda_host OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/host.cc)
target_include_directories(opreg_cuda_host PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(opreg_cuda_host SYSTEM PUBLIC
                           ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(opreg_cuda_host PUBLIC opreg)

if(OPREG_SANITIZE)  # The sanitizers cannot follow NVIDIA's libraries.
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90)  # The last also leaves PTX.
endif()
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")  # For the host. Device code is always optimised.
enable_language(CUDA)

set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows that only from 3.25.2 on.

opreg_join_sources(kernels.cu *.cu)
opreg_cuda_module(opreg_cuda ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
target_link_libraries(opreg_cuda PRIVATE CUDA::cudart_static CUDA::cublas ${CUDNN_LIBRARY})
# These options replace those for g++. clang-tidy sees the kernels through tests/cuda.
set_target_properties(opreg_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None
  EXPORT_COMPILE_COMMANDS OFF COMPILE_OPTIONS "--extended-lambda;--expt-relaxed-constexpr")
# A call of a host function from device code is only a warning.
target_compile_options(opreg_cuda PRIVATE $<$<BOOL:${OPREG_WERROR}>:-Werror=all-warnings>)
