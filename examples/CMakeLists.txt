# The tests build and run these. Each uses only what a project that depends on opreg would.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(toy_compiler toy_compiler/toy_compiler.cc)
target_link_libraries(toy_compiler PRIVATE opreg::registry)
add_test(NAME example.toy_compiler COMMAND toy_compiler "x 2 3 + * neg")
set_tests_properties(example.toy_compiler PROPERTIES PASS_REGULAR_EXPRESSION
                     "generic: push x. push 5. imul. neg\nfast: push x. push 5. fastmul. neg\n")
add_test(NAME example.toy_compiler_typo COMMAND toy_compiler "2x 3 +")
set_tests_properties(example.toy_compiler_typo PROPERTIES PASS_REGULAR_EXPRESSION "found '2x'")

if(OPREG_REGISTRY_ONLY)
  return()
endif()

find_package(Threads REQUIRED)
add_executable(threads threads/threads.c)
target_link_libraries(threads PRIVATE opreg_mxnet Threads::Threads)
set(data ${PROJECT_SOURCE_DIR}/demo/data)
add_test(NAME example.threads
         COMMAND threads ${data}/digits-symbol.json ${data}/digits-0020.params ${data}/held_out.nd)
set_tests_properties(example.threads PROPERTIES
                     PASS_REGULAR_EXPRESSION "^359 of 360 digits are right\n$")

add_library(softshrink MODULE plugin/softshrink.cc)
target_link_libraries(softshrink PRIVATE opreg::opreg)
add_executable(predict plugin/predict.c)
target_link_libraries(predict PRIVATE opreg::opreg)

set(model ${CMAKE_CURRENT_SOURCE_DIR}/plugin/model-symbol.json)
add_test(NAME example.plugin COMMAND predict ${model} $<TARGET_FILE:softshrink>)
add_test(NAME example.plugin_from_environment COMMAND predict ${model})
add_test(NAME example.plugin_missing COMMAND predict ${model})
set_tests_properties(example.plugin example.plugin_from_environment PROPERTIES
                     PASS_REGULAR_EXPRESSION "^-3 0 0 5 \n$")
set_tests_properties(example.plugin_from_environment PROPERTIES
                     ENVIRONMENT OPREG_PLUGINS=$<TARGET_FILE:softshrink>)
set_tests_properties(example.plugin_missing PROPERTIES
                     PASS_REGULAR_EXPRESSION "supplies the op_type 'softshrink' in node 'shrink'")

add_subdirectory(embedding embedding.dir)  # The program takes the plain name.
add_test(NAME example.embedding COMMAND embedding ${data})
set_tests_properties(example.embedding PROPERTIES PASS_REGULAR_EXPRESSION
                     "^That is a 0\nThat is a 1\nThat is a 7\nRefused: .*\nToo late: .*\n$")
