find_package(benchmark REQUIRED)
find_package(absl REQUIRED)
find_package(TBB REQUIRED)

# It uses the shared library, as most programs will.
add_executable(registry_bench registry/main.cc registry/reads.cc registry/writes.cc)
target_include_directories(registry_bench PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(registry_bench PRIVATE opreg::registry benchmark::benchmark
                      absl::flat_hash_map TBB::tbb ${CMAKE_DL_LIBS})
# Loops of a nanosecond otherwise gain or lose a third by where they happen to lie.
target_compile_options(registry_bench PRIVATE -falign-loops=64)

if(NOT OPREG_REGISTRY_ONLY)
  add_executable(scaling_bench scaling.cc)
  target_link_libraries(scaling_bench PRIVATE opreg::opreg)
endif()
