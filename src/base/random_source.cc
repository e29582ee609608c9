#include "base/random_source.h"

#include <atomic>

#include "opreg/kernel.h"

namespace opreg {
namespace {

// Nothing else is published through these words, so all accesses are relaxed.
constexpr auto kRelaxed = std::memory_order_relaxed;

// The upper bits of a word count the calls of SeedRandom.
constexpr uint64_t kOneSeeding = uint64_t{1} << 40;
constexpr uint64_t SeedingOf(uint64_t word) { return word & -kOneSeeding; }

constinit std::atomic<uint64_t> seed_in_force = 0;  // With that count.
constinit std::atomic<uint64_t> sources_made = 0;
constinit std::atomic<uint64_t> seed_of_latest_source = 0;  // As a mark.

// The mark of a seed is 0 until one is set, and then one more than it.
constexpr uint64_t MarkOf(uint64_t seed) { return seed == 0 ? 0 : seed % kOneSeeding + 1; }

}  // namespace

RandomSource::RandomSource()
    : number_(sources_made.fetch_add(1, kRelaxed)),
      made_under_(MarkOf(seed_in_force.load(kRelaxed))) {
  seed_of_latest_source.store(made_under_, kRelaxed);
}

RandomSequence RandomSource::NextRun() {
  const uint64_t seed = seed_in_force.load(kRelaxed);
  const std::atomic_ref runs(runs_);
  uint64_t before = runs.load(kRelaxed);
  uint64_t run = 0;
  do {
    run = SeedingOf(before) == SeedingOf(seed) ? before % kOneSeeding : 0;
  } while (!runs.compare_exchange_weak(before, SeedingOf(seed) + run + 1, kRelaxed));
  // Sources that were made under another seed since have taken the same numbers again.
  const uint64_t apart = seed_of_latest_source.load(kRelaxed) != made_under_ ? made_under_ : 0;
  uint64_t first = 0;
  for (const uint64_t part : {seed % kOneSeeding + 1, apart, number_, run}) {
    first = RandomStream::Mix(first + part);
  }
  return RandomSequence(first);
}

RandomStream RandomStream::Next(const KernelCall& call) {
  return RandomStream(call.random->Take());
}

void SeedRandom(uint32_t seed) {
  uint64_t before = seed_in_force.load(kRelaxed);
  while (!seed_in_force.compare_exchange_weak(before, SeedingOf(before) + kOneSeeding + seed,
                                              kRelaxed)) {
  }
  sources_made.store(0, kRelaxed);
}

}  // namespace opreg
