if(NOT TARGET opreg_cli)
  message(STATUS "Not testing the command line and the demo: OPREG_BUILD_CLI is off")
  return()
endif()
find_package(nlohmann_json REQUIRED)

# These run the programs, as a user does.
opreg_test(cli cli_test.cc profile_test.cc shell.cc)
add_dependencies(cli_test opreg_cli opreg_demo)
target_link_libraries(cli_test PRIVATE opreg_stb nlohmann_json::nlohmann_json)
