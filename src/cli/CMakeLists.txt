find_package(absl REQUIRED)
find_package(CLI11 QUIET)
find_package(nlohmann_json REQUIRED)
if(NOT (CLI11_FOUND AND TARGET opreg_codecs))
  message(FATAL_ERROR "The command line needs CLI11, libjpeg, libpng and stb (libcli11-dev, "
                      "libjpeg-dev, libpng-dev and libstb-dev). Install them, or pass "
                      "-DOPREG_BUILD_CLI=OFF.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(opreg_cli ${sources})
opreg_compile_by_folder(opreg_cli)
target_link_libraries(opreg_cli PRIVATE
                      opreg_internal CLI11::CLI11 opreg_codecs nlohmann_json::nlohmann_json
                      absl::failure_signal_handler absl::stacktrace absl::symbolize)
target_include_directories(opreg_cli SYSTEM PRIVATE ${OPREG_STB_INCLUDE_DIR})
include(GNUInstallDirs)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
target_compile_definitions(opreg_cli PRIVATE OPREG_CLI_VERSION="${PROJECT_VERSION}"
                           OPREG_BIN_TO_LIB="${bin_to_lib}" OPREG_SONAME="$<TARGET_SONAME_FILE_NAME:opreg>")
# At the top of the build folder, the file would take the name of the library's target.
set_target_properties(opreg_cli PROPERTIES
                      OUTPUT_NAME opreg RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Plug-ins must find the registry that is linked in.
set_target_properties(opreg_cli PROPERTIES ENABLE_EXPORTS ON)
set_target_properties(opreg_cli PROPERTIES BUILD_RPATH $ORIGIN/..)  # For libopreg_cuda.so.
# These expand large templates that run once. Optimising them would only slow the build.
set_source_files_properties(main.cc options.cc json.cc PROPERTIES COMPILE_OPTIONS -O0)

# `opreg compare` runs each side in this program, which is on no PATH. One side is libopreg.so.
add_executable(opreg_worker compare/worker.c)
set_target_properties(opreg_worker PROPERTIES
                      OUTPUT_NAME opreg-worker RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/opreg)
target_compile_definitions(opreg_worker PRIVATE _GNU_SOURCE)
target_include_directories(opreg_worker PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(opreg_worker PRIVATE ${CMAKE_DL_LIBS})
# Before glibc 2.34, a library that brings threads into a program without them is not safe.
target_link_options(opreg_worker PRIVATE LINKER:--no-as-needed -pthread)
if(OPREG_SANITIZE)  # AddressSanitizer aborts on a throw unless libstdc++ was there from the start.
  set_target_properties(opreg_worker PROPERTIES LINKER_LANGUAGE CXX)
endif()
add_dependencies(opreg_cli opreg_worker opreg)
