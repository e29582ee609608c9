// Takes the place of src/backends/cuda/hardware.cuh when the kernels are compiled for the host. The
// threads of a launch run one after another, on the thread of a fake stream. In a group, the
// first thread stands for all, and takes each step for every one.
#ifndef OPREG_TESTS_CUDA_EMULATED_BACKENDS_CUDA_HARDWARE_CUH_
#define OPREG_TESTS_CUDA_EMULATED_BACKENDS_CUDA_HARDWARE_CUH_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "fake_cuda.h"

#define OPREG_DEVICE

namespace opreg::cuda::hardware {

// These two are in static thread-local storage. The dynamic kind, which a loaded module would get,
// is freed by whichever thread trims glibc's cache of stacks, and ThreadSanitizer sees a race.
//
// Of the thread that is being emulated: 0 if it is in no group, else 1 and the barriers it has met.
[[gnu::tls_model("initial-exec")]] inline thread_local uint32_t progress = 0;
[[gnu::tls_model("initial-exec")]] inline thread_local std::byte* shared_memory = nullptr;

inline constexpr size_t kSharedBytes = 48 << 10;

// Backwards, so that nothing comes to rely on an order.
template <int kThreads, typename Body>
void RunGrid(uint32_t blocks, const Body& body) {
  alignas(16) std::byte shared[kSharedBytes];
  shared_memory = shared;
  for (uint32_t block = blocks; block-- > 0;) {
    uint32_t of_block = 0;
    for (uint32_t thread = kThreads; thread-- > 0;) {
      progress = 0;
      body(block, thread);
      if (of_block == 0) of_block = progress;
      if (progress != 0 && progress != of_block) {
        std::fputs("the groups of one block do not meet the same barriers\n", stderr);
        std::abort();
      }
    }
  }
  shared_memory = nullptr;
}

template <int kThreads, typename Body>
cudaError_t Launch(cudaStream_t stream, uint32_t blocks, const Body& body) {
  return fake_cuda::Launch({dim3(blocks), dim3(kThreads), 0, stream},
                           [blocks, body] { RunGrid<kThreads>(blocks, body); });
}

inline size_t ReserveShared(size_t bytes) {
  static std::atomic<size_t> reserved = 0;
  const size_t offset = reserved.fetch_add((bytes + 15) / 16 * 16);
  if (offset + bytes > kSharedBytes) std::abort();
  return offset;
}

template <typename T, int kCount>
T* Shared() {
  static const size_t offset = ReserveShared(kCount * sizeof(T));
  return reinterpret_cast<T*>(shared_memory + offset);
}

inline bool RunsThread(uint32_t rank) {
  if (rank == 0) progress = 1;
  return rank == 0;
}

// The order changes from step to step, which shows a thread that reads what another writes.
template <typename Step>
void InStep(uint32_t /*rank*/, uint32_t group_size, const Step& step) {
  const bool is_backwards = ++progress % 2 == 0;
  for (uint32_t i = 0; i < group_size; ++i) step(is_backwards ? group_size - 1 - i : i);
}

}  // namespace opreg::cuda::hardware

#endif  // OPREG_TESTS_CUDA_EMULATED_BACKENDS_CUDA_HARDWARE_CUH_
