#include "opreg/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <new>

#include "base/pages.h"
#include "opreg/error.h"
#include "opreg/limits.h"

namespace opreg {
namespace {

// Large buffers are mapped directly. malloc would keep them in per-thread arenas after a free, so
// that a server's memory would grow with the number of threads that ever made a predictor.
// Sanitizers only see overruns of what comes from the allocator.
#ifdef OPREG_SANITIZED
constexpr int64_t kSmallestMapped = INT64_MAX;
#else
constexpr int64_t kSmallestMapped = int64_t{2} << 20;
#endif

// Smaller buffers come and go often, and would pay for a system call and for new pages each time.
constexpr int64_t kSmallestReturned = 64 << 10;

std::byte* Allocate(int64_t bytes) {
  Require(bytes >= 0 && bytes <= kMaxPlanBytes, "a buffer of ", bytes,
          " bytes is over the limit of ", kMaxPlanBytes);
  if (bytes < kSmallestMapped) {
    return static_cast<std::byte*>(::operator new(bytes, std::align_val_t(kAlignment)));
  }
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  madvise(data, bytes, MADV_HUGEPAGE);  // Only a hint: fewer faults and TLB misses.
  return static_cast<std::byte*>(data);
}

}  // namespace

Buffer::Buffer(int64_t bytes) : data_(Allocate(bytes), Release{bytes}) {}

Buffer ZeroedBuffer(int64_t bytes) {
  Buffer buffer(bytes);
  if (bytes < kSmallestMapped) std::fill_n(buffer.data(), bytes, std::byte{0});
  return buffer;
}

void ReturnPages(Buffer& buffer) noexcept {
  if (buffer.size() < kSmallestReturned || buffer.size() >= kSmallestMapped) return;
  const size_t page = getpagesize();
  void* first = buffer.data();
  size_t size = buffer.size();
  if (std::align(page, page, first, size) != nullptr) {
    madvise(first, size - size % page, MADV_DONTNEED);
  }
}

void Buffer::Release::operator()(std::byte* data) const {
  if (bytes < kSmallestMapped) {
    ::operator delete(data, std::align_val_t(kAlignment));
  } else {
    munmap(data, bytes);
  }
}

}  // namespace opreg
