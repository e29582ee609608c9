// Makes large allocations fail, as on a small machine. A model that is valid and needs gigabytes is
// no finding, and would only be slow. The linker sends the library's calls here.
#include <sys/mman.h>

#include <new>

namespace {

constexpr size_t kMostTensorBytes = size_t{1} << 20;
constexpr size_t kMostOtherBytes = size_t{16} << 20;

}  // namespace

extern "C" {

// operator new, plain and aligned.
void* __real__Znwm(size_t bytes);
void* __real__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment);

void* __wrap__Znwm(size_t bytes) {
  if (bytes > kMostOtherBytes) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

void* __wrap__ZnwmSt11align_val_t(size_t bytes, std::align_val_t alignment) {
  if (bytes > kMostTensorBytes) throw std::bad_alloc();
  return __real__ZnwmSt11align_val_t(bytes, alignment);
}

// Only tensors that are larger still are mapped.
void* __wrap_mmap(void*, size_t, int, int, int, off_t) { return MAP_FAILED; }

}  // extern "C"
