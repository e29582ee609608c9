# The codecs, for the command line and for the plug-in libopreg_image.so.
find_package(JPEG QUIET)
find_package(PNG QUIET)
find_path(OPREG_STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(NOT (JPEG_FOUND AND PNG_FOUND AND OPREG_STB_INCLUDE_DIR))
  message(STATUS "No codecs for pictures: they need libjpeg, libpng and stb")
  return()
endif()

add_library(opreg_codecs OBJECT codecs.cc)
target_include_directories(opreg_codecs PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(opreg_codecs SYSTEM PRIVATE ${OPREG_STB_INCLUDE_DIR})
target_link_libraries(opreg_codecs PUBLIC opreg_headers JPEG::JPEG PNG::PNG)
# stb leaves the rest of a short palette as it finds it on the stack.
target_compile_options(opreg_codecs PRIVATE -ftrivial-auto-var-init=pattern)

add_library(opreg_image MODULE plugin.cc)
target_link_libraries(opreg_image PRIVATE opreg_codecs opreg)
