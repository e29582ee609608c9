# The shim for MXNet, in mxnet/ of the build folder: these files under MXNet's sonames, headers and
# a pkg-config file.
find_package(Threads REQUIRED)
set(home ${PROJECT_BINARY_DIR}/mxnet)
set(predict_header ${PROJECT_SOURCE_DIR}/include/opreg/c_predict_api.h)
set(mxnet_header ${PROJECT_SOURCE_DIR}/include/opreg/c_mxnet_api.h)

# Each declaration of MXNet's becomes X(type, name, (parameters), (arguments), result of a failure).
set(declaration "_(DLL|API) ([a-z* ]+) ((MX|NN)[A-Za-z0-9]+)\\(([^)]*)\\)")
set(functions "")
foreach(header ${predict_header} ${mxnet_header} ${PROJECT_SOURCE_DIR}/include/opreg/c_registry_api.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX REPLACE "[ \n]+" " " text "${text}")
  string(REGEX REPLACE " MXNET_DEFAULT\\([A-Za-z]+\\)" "" text "${text}")
  string(REPLACE "( " "(" text "${text}")
  string(REGEX MATCHALL "${declaration}" matches "${text}")
  foreach(match IN LISTS matches)
    string(REGEX REPLACE "${declaration}" "\\2;\\3;\\5" parts "${match}")
    list(POP_FRONT parts type name parameters)
    string(REGEX REPLACE "^void$|[^,]*[ *]" "" arguments "${parameters}")
    set(on_failure -1)
    if(name MATCHES GetLastError)
      set(on_failure failure)
    endif()
    if(NOT functions MATCHES " ${name},")  # Two headers declare some of nnvm's.
      string(APPEND functions
             " \\\n  X(${type}, ${name}, (${parameters}), (${arguments}), ${on_failure})")
    endif()
  endforeach()
endforeach()
file(CONFIGURE OUTPUT shim_functions.h CONTENT "#define OPREG_SHIM_FUNCTIONS(X)@functions@\n" @ONLY)

# Installing writes the real folder over this one, so the slashes keep room for it.
string(REPEAT / 4096 room)
foreach(name mxnet mxnet_predict)
  add_library(opreg_${name} SHARED shim.c refusals.c)
  set_target_properties(opreg_${name} PROPERTIES OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${home}/lib SKIP_BUILD_RPATH ON INSTALL_RPATH "")
  target_compile_definitions(opreg_${name} PRIVATE _GNU_SOURCE OPREG_SHIM_FOLDER="opreg/mxnet/lib"
                             OPREG_SONAME="$<TARGET_SONAME_FILE_NAME:opreg>")
  target_include_directories(opreg_${name} INTERFACE ${home}/include
                             PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(opreg_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  # nodelete: as with libopreg.so, the addresses of its functions outlive dlclose.
  target_link_options(opreg_${name} PRIVATE LINKER:-z,nodelete,--enable-new-dtags
                      "LINKER:-rpath,${PROJECT_BINARY_DIR}${room}")
  # In a C program, AddressSanitizer aborts on a throw unless libstdc++ was there from the start.
  set_target_properties(opreg_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_options(opreg_${name} PRIVATE LINKER:--no-as-needed)
  add_dependencies(opreg_${name} opreg)
endforeach()

# It needs its tail call in every kind of build.
add_library(opreg_redirect MODULE redirect.c)
set_target_properties(opreg_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${home}/lib LINK_OPTIONS ""
                      COMPILE_OPTIONS "-O2;-Wall;-Wextra" COMPILE_DEFINITIONS _GNU_SOURCE)
target_link_libraries(opreg_redirect PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(opreg_mxnet opreg_redirect)

configure_file(${predict_header} ${home}/include/mxnet/c_predict_api.h COPYONLY)
configure_file(${predict_header} ${home}/include/c_predict_api.h COPYONLY)
foreach(folder mxnet nnvm)
  configure_file(${mxnet_header} ${home}/include/${folder}/c_api.h COPYONLY)
endforeach()
set(sanitized_flags "")
if(OPREG_SANITIZE)  # ThreadSanitizer takes the thread-local storage of an opened library for a race.
  set(sanitized_flags [[-L${libdir}/../../.. -Wl,-rpath,${libdir}/../../.. ]])
  string(APPEND sanitized_flags "-Wl,--push-state,--no-as-needed,-lopreg,--pop-state")
endif()
configure_file(mxnet.pc.in ${home}/lib/pkgconfig/mxnet.pc @ONLY)
