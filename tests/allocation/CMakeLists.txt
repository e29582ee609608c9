opreg_test(allocation allocation_test.cc allocator.cc)
set_source_files_properties(allocator.cc PROPERTIES COMPILE_OPTIONS -O1)
target_link_options(allocation_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)
# Shorter stack traces for its allocations save ASan a sixth of the time.
set_tests_properties(allocation PROPERTIES
                     ENVIRONMENT_MODIFICATION ASAN_OPTIONS=string_prepend:malloc_context_size=8:)
