#include "device/random.h"

#include <atomic>

namespace opreg {
namespace {

constinit std::atomic<uint64_t> next_stream = 0;

}  // namespace

RandomStream RandomStream::Next() {
  return RandomStream(next_stream.fetch_add(1, std::memory_order_relaxed));
}

void SeedRandom(uint32_t seed) {
  next_stream.store(uint64_t{seed} << 32, std::memory_order_relaxed);
}

}  // namespace opreg
