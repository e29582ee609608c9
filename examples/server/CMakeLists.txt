# This also builds by itself, against an installed opreg.
cmake_minimum_required(VERSION 3.22)
project(opreg_server LANGUAGES CXX)

if(NOT TARGET opreg::opreg)
  find_package(opreg REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_executable(opreg_server http.cc main.cc protocol.cc repository.cc)
if(COMMAND opreg_compile_by_folder)
  opreg_compile_by_folder(opreg_server)
endif()
target_link_libraries(opreg_server
                      PRIVATE opreg::opreg nlohmann_json::nlohmann_json PkgConfig::httplib)
