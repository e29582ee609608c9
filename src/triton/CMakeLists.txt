# The back end for Triton Inference Server, which looks for NAME/libtriton_NAME.so. It uses only
# opreg's public API, and finds Triton's functions in the server that loads it.
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(opreg_triton MODULE ${sources})
opreg_compile_by_folder(opreg_triton)
target_include_directories(opreg_triton PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(opreg_triton PRIVATE opreg nlohmann_json::nlohmann_json)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(opreg_triton PRIVATE LINKER:--version-script=${exports})
set_target_properties(opreg_triton PROPERTIES OUTPUT_NAME triton_opreg LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/opreg/triton/opreg)
