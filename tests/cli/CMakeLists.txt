if(NOT TARGET opreg_cli)
  message(STATUS "Not testing the command line and the demo: OPREG_BUILD_CLI is off")
  return()
endif()
find_package(nlohmann_json REQUIRED)
find_library(OPREG_STB_LIBRARY stb REQUIRED)  # It writes the pictures.

add_library(fake_mxnet MODULE fake_mxnet.c)
target_compile_definitions(fake_mxnet PRIVATE _GNU_SOURCE OPREG_LIBRARY="$<TARGET_FILE:opreg>")
target_include_directories(fake_mxnet PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fake_mxnet PRIVATE ${CMAKE_DL_LIBS})

# These run the programs, as a user does.
opreg_test(cli cli_test.cc compare_test.cc crash_test.cc outputs_test.cc pictures_test.cc
           profile_test.cc quantize_test.cc series_test.cc shell.cc)
add_dependencies(cli_test fake_mxnet opreg_cli opreg_demo opreg_mxnet runtime_plugin)
target_compile_definitions(cli_test PRIVATE OPREG_FAKE_MXNET="$<TARGET_FILE:fake_mxnet>"
                           OPREG_RUNTIME_PLUGIN="$<TARGET_FILE:runtime_plugin>"
                           OPREG_SHIM="$<TARGET_FILE:opreg_mxnet>")
target_include_directories(cli_test SYSTEM PRIVATE ${OPREG_STB_INCLUDE_DIR})
target_link_libraries(cli_test PRIVATE ${OPREG_STB_LIBRARY} nlohmann_json::nlohmann_json)
