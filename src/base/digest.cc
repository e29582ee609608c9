#include <highwayhash/highwayhash_target.h>
#include <highwayhash/instruction_sets.h>
#include <unistd.h>

#include <atomic>

#include "base/immortal.h"
#include "opreg/buffer.h"
#include "opreg/error.h"

namespace opreg {
namespace {

// Whoever writes a model cannot know it, and so cannot aim for another model's digest.
struct DigestKey {
  DigestKey() { Require(getentropy(words, sizeof words) == 0, "the system gives no random bytes"); }
  highwayhash::HHKey words;
};
constinit Immortal<DigestKey> digest_key;

}  // namespace

Digest Digest::Of(std::string_view bytes) {
  highwayhash::HHResult128 hash;
  highwayhash::InstructionSets::Run<highwayhash::HighwayHash>(digest_key->words, bytes.data(),
                                                              bytes.size(), &hash);
  return {hash[0], hash[1]};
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
