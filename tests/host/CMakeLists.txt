find_package(Threads REQUIRED)

add_library(host_support OBJECT scenario.cc client.cc)
target_include_directories(host_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(host_support PUBLIC opreg_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(host_support PUBLIC OPREG_LIBRARY="$<TARGET_FILE:opreg>")
set_source_files_properties(client.cc PROPERTIES COMPILE_OPTIONS -O1)  # It computes references.

# host_program(NAME SOURCES...)
function(host_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE host_support)
  add_dependencies(${name} opreg)
endfunction()

# host_scenarios(PROGRAM SOURCE [PROPERTY VALUE...]) adds the test host.NAME for each scenario.
function(host_scenarios program source)
  target_sources(${program} PRIVATE ${source})
  opreg_compile_by_folder(${program})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} names REGEX "^SCENARIO")
  list(TRANSFORM names REPLACE "^SCENARIO.([A-Za-z0-9]+).*" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME host.${name} COMMAND ${program} ${name})
    set_tests_properties(host.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED: " ${ARGN})
  endforeach()
endfunction()

host_program(host main.cc)
host_scenarios(host races.cc LABELS stress)
add_dependencies(stress_tests host)
host_scenarios(host workers.cc)
host_scenarios(host exit.cc)
host_scenarios(host manners.cc)

find_program(OPREG_LOCALEDEF localedef REQUIRED)
add_custom_command(OUTPUT comma/LC_NUMERIC COMMENT "Making a locale with a decimal comma"
                   COMMAND ${OPREG_LOCALEDEF} -i de_DE -f ISO-8859-1 ./comma)
add_custom_target(comma_locale DEPENDS comma/LC_NUMERIC)
add_dependencies(host comma_locale)
target_compile_definitions(host PRIVATE OPREG_LOCALE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

foreach(library opreg opreg_static opreg_mxnet)
  host_program(linked_with_${library} linked.cc)
  target_link_libraries(linked_with_${library} PRIVATE ${library})
  add_test(NAME host.StaticConstructorAndDestructorWith_${library} COMMAND linked_with_${library})
endforeach()

# Programs of their own, since their libraries are then there before opreg.
find_package(absl REQUIRED)
host_program(host_with_abseil main.cc)
host_scenarios(host_with_abseil same_abseil.cc)
target_link_libraries(host_with_abseil PRIVATE absl::failure_signal_handler absl::flat_hash_map
                      absl::strings)
host_program(host_with_other_libraries main.cc)
host_scenarios(host_with_other_libraries other_libraries.cc)
set_target_properties(host_with_other_libraries PROPERTIES ENABLE_EXPORTS ON)

# Every build has this target, so that clang-tidy sees it.
add_library(fork_safe_asan OBJECT EXCLUDE_FROM_ALL fork_safe_asan.cc)
target_compile_options(fork_safe_asan PRIVATE -fno-sanitize=all)
if(OPREG_SANITIZE MATCHES address)
  # Apart, since with that file the sanitizer cannot tell what new made from what malloc did.
  host_program(host_that_forks main.cc)
  host_scenarios(host_that_forks fork.cc)
  target_link_libraries(host_that_forks PRIVATE fork_safe_asan)
  target_link_libraries(host_with_abseil PRIVATE fork_safe_asan)
endif()

# A sanitizer's runtime holds freed memory back, must be loaded before an interpreter or MXNet, adds
# symbols, cannot see into other thread pools, and reserves more address space than an emulator can.
# ThreadSanitizer also refuses new threads in the child of a threaded process.
if(OPREG_SANITIZE)
  return()
endif()

host_scenarios(host memory.cc)
host_scenarios(host fork.cc)
host_scenarios(host beside_mxnet.cc)

# tests/install runs the scenarios again through the stand-in for MXNet, also in this program.
host_program(host_with_mxnet $<TARGET_OBJECTS:host>)
target_link_libraries(host_with_mxnet PRIVATE opreg_mxnet)
target_link_options(host_with_mxnet PRIVATE LINKER:--no-as-needed)
add_dependencies(host_with_mxnet host)

add_test(NAME host.ExportsOnlyItsApi
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh $<TARGET_FILE:opreg>)

# A program of its own, since TBB is then loaded before the library.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(TBB REQUIRED)
host_program(host_with_pools main.cc)
host_scenarios(host_with_pools other_pools.cc)
target_link_libraries(host_with_pools PRIVATE OpenMP::OpenMP_CXX TBB::tbb)

find_program(OPREG_PYTHON python3 HINTS /usr/bin REQUIRED)
add_test(NAME host.CPythonShutsDownCleanlyAndKeepsItsFaultHandler
         COMMAND ${OPREG_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/cpython.py $<TARGET_FILE:opreg>)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_program(OPREG_QEMU qemu-x86_64)
  if(NOT OPREG_QEMU)
    message(WARNING "There is no qemu-x86_64, so older processors are not tested")
    return()
  endif()
  # With "check" on, it warns of each feature that it does not emulate.
  foreach(cpu qemu64 Nehalem Westmere Haswell)
    add_test(NAME host.AnswersAreRightOn${cpu}
             COMMAND ${OPREG_QEMU} -cpu ${cpu},check=off $<TARGET_FILE:host> AnswersAreRight)
  endforeach()
endif()
