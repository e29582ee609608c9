// Where a run gets its random numbers. They follow from three things alone: the seed, the order in
// which handles were made, and how many runs that handle has begun since the seed was set.
#ifndef OPREG_BASE_RANDOM_SOURCE_H_
#define OPREG_BASE_RANDOM_SOURCE_H_

#include <cstdint>

#include "base/random.h"

namespace opreg {

// The streams of one run, in the order in which its kernels ask for them. Thread-compatible.
class RandomSequence {
 public:
  RandomSequence() = default;
  explicit RandomSequence(uint64_t first) : next_(first) {}

  uint64_t Take() { return next_++; }

 private:
  uint64_t next_ = 0;
};

// What a predictor, a model or a session has of its own. They are numbered as they are made.
// Thread-safe, but for copying.
class RandomSource {
 public:
  RandomSource();

  RandomSequence NextRun();

 private:
  uint64_t number_;
  uint64_t made_under_;  // The mark of the seed at that time.
  uint64_t runs_ = 0;    // With the count of seedings at the latest run in its upper bits. Atomic.
};

// Every source starts anew, and new ones are numbered from 0 again. At first the seed is 0.
// Thread-safe.
void SeedRandom(uint32_t seed);

}  // namespace opreg

#endif  // OPREG_BASE_RANDOM_SOURCE_H_
