#include "allocation/allocator.h"

#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace opreg::test {
namespace {

constinit std::atomic<int64_t> made = 0;
constinit std::atomic<int64_t> live = 0;
constinit std::atomic<bool> active = false;
constinit std::atomic<bool> lasting = false;
constinit std::atomic<int64_t> successes_left = 0;

bool Grant() {
  if (active) {
    const int64_t left = successes_left--;
    if (left == 0 || (left < 0 && lasting)) return false;
  }
  ++made;
  ++live;
  return true;
}

void* TryAllocate(size_t bytes, std::align_val_t alignment = {}) {
  if (!Grant()) return nullptr;
  if (static_cast<size_t>(alignment) <= alignof(std::max_align_t)) return std::malloc(bytes);
  void* data = nullptr;
  return posix_memalign(&data, static_cast<size_t>(alignment), bytes) == 0 ? data : nullptr;
}

void* Allocate(size_t bytes, std::align_val_t alignment = {}) {
  void* data = TryAllocate(bytes, alignment);
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

void Free(void* data) {
  if (data != nullptr) --live;
  std::free(data);
}

}  // namespace

int64_t AllocationsMade() { return made; }

int64_t AllocationsLive() { return live; }

Shortage::Shortage(int64_t successes, Length length) {
  successes_left = successes;
  lasting = length == kLasting;
}

bool Shortage::has_struck() const { return successes_left < 0; }

void Shortage::SetActive(bool is_active) { active = is_active; }

}  // namespace opreg::test

using opreg::test::Allocate;
using opreg::test::Free;
using opreg::test::TryAllocate;

// Every form that is in use, since a sanitizer's own do not call one another.
void* operator new(size_t bytes) { return Allocate(bytes); }
void* operator new[](size_t bytes) { return Allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t to) { return Allocate(bytes, to); }
void* operator new[](size_t bytes, std::align_val_t to) { return Allocate(bytes, to); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return TryAllocate(bytes); }
void* operator new[](size_t bytes, const std::nothrow_t&) noexcept { return TryAllocate(bytes); }
void operator delete(void* data) noexcept { Free(data); }
void operator delete[](void* data) noexcept { Free(data); }
void operator delete(void* data, size_t) noexcept { Free(data); }
void operator delete[](void* data, size_t) noexcept { Free(data); }
void operator delete(void* data, std::align_val_t) noexcept { Free(data); }
void operator delete[](void* data, std::align_val_t) noexcept { Free(data); }
void operator delete(void* data, size_t, std::align_val_t) noexcept { Free(data); }
void operator delete[](void* data, size_t, std::align_val_t) noexcept { Free(data); }

// The linker sends the library's calls here.
extern "C" {

void* __real_mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset);
int __real_munmap(void* at, size_t bytes);

void* __wrap_mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) {
  return opreg::test::Grant() ? __real_mmap(at, bytes, protection, flags, file, offset)
                              : MAP_FAILED;
}

int __wrap_munmap(void* at, size_t bytes) {
  --opreg::test::live;
  return __real_munmap(at, bytes);
}

}  // extern "C"
