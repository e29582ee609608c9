# The wheel holds, in the package's folder, the tree that `cmake --install` makes, but for the static
# libraries and the package files. The component `wheel` comes last, and completes it.
set(OPREG_WHEEL_LICENCES /usr/share/doc CACHE PATH "Has a folder of licences for each package")
find_program(OPREG_PATCHELF patchelf REQUIRED NO_CACHE)

# A wheel cannot hold links, so each file is named as its soname.
set_target_properties(opreg opreg_registry PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(opreg_demo PROPERTIES EXCLUDE_FROM_ALL ON)

set(nvidia_folders "")
if(TARGET opreg_cuda)
  # Where pip's nvidia-* packages are, from opreg/lib. cuBLAS moved with CUDA 13.
  find_package(CUDAToolkit REQUIRED)
  foreach(package cu${CUDAToolkit_VERSION_MAJOR} cublas cudnn)
    string(APPEND nvidia_folders ":$ORIGIN/../../nvidia/${package}/lib")
  endforeach()
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/bundle.cmake.in bundle.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/bundle.cmake COMPONENT wheel)

install(DIRECTORY include/opreg TYPE INCLUDE COMPONENT wheel)  # For plug-ins.
install(FILES ${CMAKE_CURRENT_LIST_DIR}/NOTICE TYPE DOC COMPONENT wheel)
# Under Debian's names and conda-forge's.
foreach(package libabseil-static libabsl-dev libcli11-dev libdlpack-dev libeigen3-dev
        libhighwayhash-dev libhwy1 libjpeg-turbo libjpeg62-turbo libminizip-dev libpng libpng16-16
        libstb-dev libtbb12 nlohmann-json3-dev tbb)
  set(folder ${OPREG_WHEEL_LICENCES}/${package})
  file(GLOB licences ${folder}/copyright ${folder}/LICENSE* ${folder}/third-party*)
  if(licences)
    install(FILES ${licences} DESTINATION ${CMAKE_INSTALL_DOCDIR}/${package} COMPONENT wheel)
  endif()
endforeach()
