// The linker sends the program's allocations here.
#include "small_memory.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace {

constexpr size_t kMostTensorBytes = size_t{1} << 20;
constexpr size_t kMostOtherBytes = size_t{16} << 20;

constinit std::atomic<bool> is_small = false;

}  // namespace

opreg::fuzz::SmallMemory::SmallMemory() { is_small = true; }
opreg::fuzz::SmallMemory::~SmallMemory() { is_small = false; }

extern "C" {

// operator new, plain and aligned.
void* __real__Znwm(size_t bytes);
void* __real__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment);
void* __real_mmap(void* at, size_t bytes, int access, int flags, int file, off_t offset);

void* __wrap__Znwm(size_t bytes) {
  if (is_small && bytes > kMostOtherBytes) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

void* __wrap__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment) {
  if (is_small && bytes > kMostTensorBytes) throw std::bad_alloc();
  return __real__ZnwmSt11align_val_t(bytes, alignment);
}

// Only tensors that are larger still are mapped.
void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int file, off_t offset) {
  return is_small ? MAP_FAILED : __real_mmap(at, bytes, access, flags, file, offset);
}

}  // extern "C"
