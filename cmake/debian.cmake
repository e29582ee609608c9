# `cpack` makes the package opreg. The CUDA module goes into opreg-cuda, so that other machines need
# none of NVIDIA's libraries.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "opreg" CACHE STRING "The maintainer that the Debian packages name")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Thread-safe inference runtime for MXNet models")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# Otherwise the install scripts would take the staging folder for the prefix.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_COMPONENTS_ALL runtime development mxnet triton)
if(TARGET opreg_cli)
  list(APPEND CPACK_COMPONENTS_ALL cli)
endif()
foreach(component IN LISTS CPACK_COMPONENTS_ALL)
  string(TOUPPER ${component} component)
  set(CPACK_COMPONENT_${component}_GROUP main)
endforeach()

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME opreg)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "The libraries, their headers, the command line, the shim libmxnet.so, and a back end for Triton.")
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS  # For libopreg.a.
    "libabsl-dev, libhighwayhash-dev, libhwy-dev, libminizip-dev, libtbb-dev, zlib1g-dev")
# For packages that link opreg. CPack's own list would warn of libmxnet.so, which is left out.
file(CONFIGURE OUTPUT debian/shlibs CONTENT [[
libopreg @PROJECT_VERSION_MAJOR@ opreg (>= @PROJECT_VERSION@)
libopreg_registry @PROJECT_VERSION_MAJOR@ opreg (>= @PROJECT_VERSION@)
]])
file(CONFIGURE OUTPUT debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_MAIN_PACKAGE_CONTROL_EXTRA
    ${PROJECT_BINARY_DIR}/debian/shlibs ${PROJECT_BINARY_DIR}/debian/triggers)

if(TARGET opreg_cuda)
  list(APPEND CPACK_COMPONENTS_ALL cuda)
  set(CPACK_DEBIAN_CUDA_PACKAGE_NAME opreg-cuda)
  set(CPACK_DEBIAN_CUDA_DESCRIPTION "The GPU back end. It needs CUDA, cuBLAS and cuDNN.")
  # NVIDIA's libraries come in packages of many names, or in none, so they are not listed.
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "opreg (= ${PROJECT_VERSION})")
endif()

include(CPack)
