# What `cmake --install` puts where; docs/install.md shows the result. Installed files refer to each
# other by relative paths, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Sets `variable` to the way from one installed folder to another.
function(opreg_way variable from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE way)
  set(${variable} ${way} PARENT_SCOPE)
endfunction()

# Installs libraries, under the names of their aliases, with a file that imports them.
function(opreg_install_targets file)
  foreach(target IN LISTS ARGN)
    string(REGEX REPLACE ^opreg_ "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${file} ARCHIVE COMPONENT development
          LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
  install(EXPORT ${file} NAMESPACE opreg:: DESTINATION ${package_dir} COMPONENT development)
endfunction()

function(opreg_install_pc library name description private_libraries)
  configure_file(cmake/opreg.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${pc_dir} COMPONENT development)
endfunction()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/opreg)
set(pc_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(data_dir ${CMAKE_INSTALL_DATADIR}/opreg)
opreg_way(pc_to_include ${pc_dir} ${CMAKE_INSTALL_INCLUDEDIR})
opreg_way(pc_to_data ${pc_dir} ${data_dir})
set(pc_run_path [[-Wl,-rpath,${libdir}]])
if(CMAKE_INSTALL_PREFIX STREQUAL /usr)  # The loader looks there anyway.
  set(pc_run_path "")
endif()

install(DIRECTORY include/opreg TYPE INCLUDE COMPONENT development)
target_include_directories(opreg_headers INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(opreg_nnvm INTERFACE
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/opreg/compat>)
install(FILES tests/tsan.supp DESTINATION ${data_dir} COMPONENT development)
install(FILES LICENSE TYPE DOC RENAME copyright COMPONENT runtime)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC COMPONENT development)
install(DIRECTORY docs TYPE DOC COMPONENT development)

configure_package_config_file(cmake/opreg-config.cmake.in opreg-config.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS data_dir)
# Before 1.0, a minor release may break its users.
write_basic_package_version_file(opreg-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/opreg-config.cmake ${PROJECT_BINARY_DIR}/opreg-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

opreg_install_targets(registry-targets opreg_headers opreg_nnvm opreg_registry opreg_registry_static)
opreg_install_pc(opreg_registry opreg-registry "An operator registry that is read without locks" "")
configure_file(cmake/opreg-nnvm.pc.in opreg-nnvm.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/opreg-nnvm.pc DESTINATION ${pc_dir} COMPONENT development)
if(OPREG_REGISTRY_ONLY)
  return()
endif()

opreg_install_targets(shared-targets opreg)
opreg_install_targets(static-targets opreg_static)
# Not as Requires.private, which would make users of the shared library install Abseil's headers.
find_package(PkgConfig REQUIRED)
pkg_check_modules(opreg_abseil REQUIRED absl_flat_hash_map absl_inlined_vector absl_strings)
list(JOIN opreg_abseil_LDFLAGS " " abseil_flags)
opreg_install_pc(opreg opreg "${PROJECT_DESCRIPTION}"
                 "${abseil_flags} -ltbb -lhwy -lhighwayhash -lminizip -lz")

# The shim for MXNet is a prefix of its own, which no compiler or loader searches unless told.
set(mxnet_dir ${CMAKE_INSTALL_LIBDIR}/opreg/mxnet)
install(TARGETS opreg_mxnet opreg_mxnet_predict opreg_redirect
        DESTINATION ${mxnet_dir}/lib COMPONENT mxnet)
configure_file(cmake/install_shim.cmake.in install_shim.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_shim.cmake COMPONENT mxnet)
install(DIRECTORY ${PROJECT_BINARY_DIR}/mxnet/include DESTINATION ${mxnet_dir} COMPONENT mxnet)
install(FILES ${PROJECT_BINARY_DIR}/mxnet/lib/pkgconfig/mxnet.pc
        DESTINATION ${mxnet_dir}/lib/pkgconfig COMPONENT mxnet)

# Triton takes lib/opreg/triton as its --backend-directory.
set_property(TARGET opreg_triton APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../..)
install(TARGETS opreg_triton LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/opreg/triton/opreg
        COMPONENT triton)

if(TARGET opreg_image)
  set_property(TARGET opreg_image APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS opreg_image LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mxnet)
endif()

if(TARGET opreg_cli)
  # The old kind of run path also serves the plug-ins that the program loads.
  opreg_way(bin_to_lib ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
  set_property(TARGET opreg_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  target_link_options(opreg_cli PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS opreg_cli COMPONENT cli)
  install(TARGETS opreg_worker DESTINATION ${CMAKE_INSTALL_LIBDIR}/opreg COMPONENT cli)
endif()

if(TARGET opreg_cuda)
  set_property(TARGET opreg_cuda APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  install(TARGETS opreg_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
endif()
