cmake_minimum_required(VERSION 3.25)
project(opreg VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "An operator registry and an inference runtime for MXNet models")

option(OPREG_BUILD_CLI "Build the program opreg, which needs CLI11 and stb" OFF)
option(OPREG_BUILD_TESTS "Build the tests, which need GoogleTest" OFF)
option(OPREG_WERROR "Treat compiler warnings as errors" OFF)
set(OPREG_SANITIZE "" CACHE STRING "Sanitizers to build with: thread, or address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/compiler.cmake)
add_subdirectory(src)
if(OPREG_BUILD_CLI)
  add_subdirectory(src/cli)
endif()

if(OPREG_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
