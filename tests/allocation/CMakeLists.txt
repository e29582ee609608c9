opreg_test(allocation allocation_test.cc allocator.cc)
set_source_files_properties(allocator.cc PROPERTIES COMPILE_OPTIONS -O1)
target_link_options(allocation_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)
