find_package(Threads REQUIRED)

add_library(host_support OBJECT scenario.cc client.cc)
target_include_directories(host_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(host_support PUBLIC opreg_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(host_support PUBLIC OPREG_LIBRARY="$<TARGET_FILE:opreg>")
set_source_files_properties(client.cc PROPERTIES COMPILE_OPTIONS -O1)  # It computes references.

# host_program(NAME) makes a program that loads the library itself.
function(host_program name)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE host_support)
  add_dependencies(${name} opreg)
endfunction()

# host_scenarios(PROGRAM SOURCE [PROPERTY VALUE...]) adds the test host.NAME for each scenario.
function(host_scenarios program source)
  target_sources(${program} PRIVATE ${source})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} names REGEX "^SCENARIO")
  list(TRANSFORM names REPLACE "^SCENARIO.([A-Za-z0-9]+).*" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME host.${name} COMMAND ${program} ${name})
    set_tests_properties(host.${name} PROPERTIES SKIP_RETURN_CODE 77 ${ARGN})
  endforeach()
endfunction()

host_program(host)
host_scenarios(host races.cc LABELS stress)
add_dependencies(stress_tests host)
