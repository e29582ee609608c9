add_library(opreg_fuzz_targets OBJECT targets.cc changed_case.cc small_memory.cc)
opreg_compile_by_folder(opreg_fuzz_targets)
target_link_libraries(opreg_fuzz_targets PUBLIC opreg_test_support)
target_link_options(opreg_fuzz_targets PUBLIC
                    LINKER:--wrap=_Znwm,--wrap=_ZnwmSt11align_val_t,--wrap=mmap)

# Any compiler can check it; only clang can link it.
add_library(opreg_fuzz_entry OBJECT libfuzzer.cc)
target_link_libraries(opreg_fuzz_entry PUBLIC opreg_test_support)

if(OPREG_SANITIZE MATCHES fuzzer)
  # Coverage of the harness would only distract, and it runs as often as the library does.
  foreach(target opreg_fuzz_targets opreg_test_support)
    target_compile_options(${target} PRIVATE -O1 -fno-sanitize=fuzzer-no-link,undefined)
  endforeach()
  add_executable(opreg_fuzz)
  target_link_libraries(opreg_fuzz PRIVATE opreg_fuzz_entry opreg_fuzz_targets)
  target_link_options(opreg_fuzz PRIVATE -fsanitize=fuzzer)
else()
  opreg_test(fuzz fuzz_test.cc)
  target_link_libraries(fuzz_test PRIVATE opreg_fuzz_targets)
endif()
