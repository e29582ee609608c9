# This also builds by itself, against an installed opreg.
cmake_minimum_required(VERSION 3.22)
project(embedding LANGUAGES CXX)

if(NOT TARGET opreg::opreg)
  find_package(opreg 0.1 REQUIRED)
endif()

add_executable(embedding embedding.cc)
target_link_libraries(embedding PRIVATE opreg::opreg)
