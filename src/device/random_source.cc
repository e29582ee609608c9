#include "device/random_source.h"

#include <atomic>

#include "opreg/kernel.h"

namespace opreg {
namespace {

// Nothing else is published through these words, so all accesses are relaxed.
constexpr auto kRelaxed = std::memory_order_relaxed;

// The upper bits of a word count the calls of SeedRandom.
constexpr uint64_t kOneSeeding = uint64_t{1} << 40;
constexpr uint64_t SeedingOf(uint64_t word) { return word & -kOneSeeding; }

constinit std::atomic<uint64_t> seed_in_force = 0;
constinit std::atomic<uint64_t> sources_made = 0;

}  // namespace

RandomSource::RandomSource() : number_(sources_made.fetch_add(1, kRelaxed)) {}

RandomSequence RandomSource::NextRun() {
  const uint64_t seed = seed_in_force.load(kRelaxed);
  const std::atomic_ref runs(runs_);
  uint64_t before = runs.load(kRelaxed);
  uint64_t run = 0;
  do {
    run = SeedingOf(before) == SeedingOf(seed) ? before % kOneSeeding : 0;
  } while (!runs.compare_exchange_weak(before, SeedingOf(seed) + run + 1, kRelaxed));
  const uint64_t handle = RandomStream::Mix(RandomStream::Mix(seed % kOneSeeding + 1) + number_);
  return RandomSequence(RandomStream::Mix(handle + run));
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
