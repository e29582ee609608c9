#include <atomic>

#include "opreg/buffer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace opreg {

Digest Digest::Of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Digest Digest::Unique() {
  static constinit std::atomic<uint64_t> count = 0;
  return Of("unique").Then(Digest{count.fetch_add(1, std::memory_order_relaxed), 0});
}

Digest Digest::Then(std::string_view bytes) const { return Then(Of(bytes)); }

Digest Digest::Then(const Digest& other) const {
  const uint64_t words[] = {low, high, other.low, other.high};
  return Of({reinterpret_cast<const char*>(words), sizeof words});
}

}  // namespace opreg
