find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)

add_test(NAME example.server COMMAND ${OPREG_PYTHON} -B -m unittest -v server_test
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(example.server PROPERTIES LABELS stress
                     ENVIRONMENT OPREG_SERVER=$<TARGET_FILE:opreg_server>)
add_dependencies(stress_tests opreg_server)
