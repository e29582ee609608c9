if(NOT TARGET opreg_cli)
  message(STATUS "Not testing the command line and the demo: OPREG_BUILD_CLI is off")
  return()
endif()
find_package(nlohmann_json REQUIRED)
find_library(OPREG_STB_LIBRARY stb REQUIRED)  # It writes the pictures.

# These run the programs, as a user does.
opreg_test(cli cli_test.cc crash_test.cc outputs_test.cc pictures_test.cc profile_test.cc
           quantize_test.cc shell.cc)
add_dependencies(cli_test opreg_cli opreg_demo)
target_include_directories(cli_test SYSTEM PRIVATE ${OPREG_STB_INCLUDE_DIR})
target_link_libraries(cli_test PRIVATE ${OPREG_STB_LIBRARY} nlohmann_json::nlohmann_json)
