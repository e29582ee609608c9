find_package(GTest REQUIRED)

# Tests spend their time in the library. Optimising them too would only slow the build.
add_compile_options(-O0)

# Builds the tests that are labelled "stress", which are the ones to run under ThreadSanitizer.
add_custom_target(stress_tests)

if(OPREG_REGISTRY_ONLY)
  add_subdirectory(registry)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
add_library(opreg_test_support STATIC ${sources})
opreg_compile_by_folder(opreg_test_support)
target_include_directories(opreg_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(opreg_test_support PUBLIC opreg_internal GTest::gmock)

# opreg_test(NAME SOURCES...) makes the program NAME_test and the test NAME. Tests run in this
# folder, and find their files in data/.
function(opreg_test name)
  add_executable(${name}_test ${ARGN})
  opreg_compile_by_folder(${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE opreg_test_support GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()

# Each folder is one program, unless it has a CMakeLists.txt that says otherwise.
file(GLOB folders RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cc)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  elseif(sources)
    opreg_test(${folder} ${sources})
  endif()
endforeach()

add_subdirectory(${PROJECT_SOURCE_DIR}/fuzz ${PROJECT_BINARY_DIR}/fuzz)
