# The stand-in for MXNet, in mxnet/ of the build folder. Its libraries are ELF filters: they list
# the functions, and the loader takes each from libopreg.so. So a program records MXNet's soname,
# and a process has one opreg under however many names.
set(home ${PROJECT_BINARY_DIR}/mxnet)
set(predict_header ${PROJECT_SOURCE_DIR}/include/opreg/c_predict_api.h)

set(stubs "")
foreach(header ${predict_header} ${PROJECT_SOURCE_DIR}/include/opreg/c_registry_api.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "_(DLL|API) [a-z* ]+(MX|NN)[A-Za-z]+" functions "${text}")
  list(TRANSFORM functions REPLACE "^_... int (.*)" "FAILURE(\\1)\n")
  list(TRANSFORM functions REPLACE "^_... const char. (.*)" "ERROR(\\1)\n")
  string(APPEND stubs ${functions})
endforeach()
configure_file(stubs.c.in stubs.c @ONLY)

foreach(name mxnet mxnet_predict)
  add_library(opreg_${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/stubs.c)
  set_target_properties(opreg_${name} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${home}/lib BUILD_RPATH $ORIGIN/../..)
  target_link_options(opreg_${name} PRIVATE LINKER:--filter=$<TARGET_SONAME_FILE_NAME:opreg>)
  target_include_directories(opreg_${name} INTERFACE ${home}/include)
  add_dependencies(opreg_${name} opreg)
endforeach()

configure_file(${predict_header} ${home}/include/mxnet/c_predict_api.h COPYONLY)
configure_file(${predict_header} ${home}/include/c_predict_api.h COPYONLY)
configure_file(mxnet.pc.in ${home}/lib/pkgconfig/mxnet.pc @ONLY)
