# The package, from the source tree, on this build's library. A sanitizer's runtime would have to be
# loaded before the interpreter. `./dev wheel` runs the same tests on an installed wheel.
if(OPREG_SANITIZE)
  return()
endif()
find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)

foreach(name arrays dlpack model operators plugin process quantize)
  add_test(NAME python.${name} COMMAND ${OPREG_PYTHON} -B -W error -m unittest ${name}_test
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${name} PROPERTIES ENVIRONMENT
                       "PYTHONPATH=${PROJECT_SOURCE_DIR}/python;OPREG_LIBRARY=$<TARGET_FILE:opreg>")
endforeach()
set_property(TEST python.plugin APPEND PROPERTY ENVIRONMENT
             OPREG_TEST_PLUGIN=$<TARGET_FILE:softshrink>)
