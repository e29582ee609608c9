# Debian's cpp-httplib is not instrumented, so ThreadSanitizer cannot see how it orders its own data.
if(OPREG_SANITIZE MATCHES thread)
  return()
endif()
find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)

add_test(NAME example.server COMMAND ${OPREG_PYTHON} -B -m unittest -v server_test
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(example.server PROPERTIES ENVIRONMENT OPREG_SERVER=$<TARGET_FILE:opreg_server>)
