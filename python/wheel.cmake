# What goes into the wheel beside the Python files: the library, and those that it needs but that a
# bare system lacks. scikit-build-core builds the target opreg_wheel and installs this component.
set(into DESTINATION opreg/lib COMPONENT python)

set(targets opreg)
if(TARGET opreg_cuda)
  list(APPEND targets opreg_cuda)
endif()
add_custom_target(opreg_wheel)
add_dependencies(opreg_wheel ${targets})
# A wheel cannot hold links, so each file is named as its soname.
set_target_properties(opreg PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(${targets} PROPERTIES INSTALL_RPATH $ORIGIN)
if(TARGET opreg_cuda)
  # Where pip's nvidia-* packages are, from opreg/lib. cuBLAS moved with CUDA 13.
  find_package(CUDAToolkit REQUIRED)
  foreach(folder cu${CUDAToolkit_VERSION_MAJOR} cublas cudnn)
    set_property(TARGET opreg_cuda APPEND PROPERTY INSTALL_RPATH $ORIGIN/../../nvidia/${folder}/lib)
  endforeach()
endif()
install(TARGETS ${targets} LIBRARY ${into} NAMELINK_SKIP)

# Abseil's libraries need one another and have no run path. The old kind of ours serves them too.
target_link_options(opreg PRIVATE LINKER:--disable-new-dtags)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES $<TARGET_FILE:opreg> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_INCLUDE_REGEXES "^lib(absl_|tbb|hwy)" PRE_EXCLUDE_REGEXES .)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME soname)
    file(REAL_PATH ${library} file)
    file(INSTALL DESTINATION ${CMAKE_INSTALL_PREFIX}/opreg/lib TYPE FILE RENAME ${soname} FILES ${file})
  endforeach()
]] COMPONENT python)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/NOTICE ${into})
foreach(package libabsl-dev libhwy1 libminizip-dev libtbb12)
  install(FILES /usr/share/doc/${package}/copyright ${into} RENAME ${package}.copyright OPTIONAL)
endforeach()
