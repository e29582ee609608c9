find_package(absl REQUIRED)
find_package(CLI11 QUIET)
find_package(nlohmann_json REQUIRED)
find_package(JPEG QUIET)
find_path(OPREG_STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(NOT (CLI11_FOUND AND JPEG_FOUND AND OPREG_STB_INCLUDE_DIR))
  message(FATAL_ERROR "The command line needs CLI11, libjpeg and stb (libcli11-dev, libjpeg-dev and "
                      "libstb-dev). Install them, or pass -DOPREG_BUILD_CLI=OFF.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(opreg_cli ${sources})
set_source_files_properties(codecs.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # For its macros.
opreg_compile_by_folder(opreg_cli)
target_include_directories(opreg_cli SYSTEM PRIVATE ${OPREG_STB_INCLUDE_DIR})
target_link_libraries(opreg_cli PRIVATE
                      opreg_internal CLI11::CLI11 JPEG::JPEG nlohmann_json::nlohmann_json
                      absl::failure_signal_handler absl::stacktrace absl::symbolize)
target_compile_definitions(opreg_cli PRIVATE OPREG_CLI_VERSION="${PROJECT_VERSION}")
# At the top of the build folder, the file would take the name of the library's target.
set_target_properties(opreg_cli PROPERTIES
                      OUTPUT_NAME opreg RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Plug-ins must find the registry that is linked in.
set_target_properties(opreg_cli PROPERTIES ENABLE_EXPORTS ON)
set_target_properties(opreg_cli PROPERTIES BUILD_RPATH $ORIGIN/..)  # For libopreg_cuda.so.
# These expand large templates that run once. Optimising them would only slow the build.
set_source_files_properties(main.cc json.cc PROPERTIES COMPILE_OPTIONS -O0)
