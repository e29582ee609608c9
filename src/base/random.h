// Random numbers for kernels. Each is a pure function of its stream and its index, so the elements
// of a tensor do not depend on how it is divided among threads.
#ifndef OPREG_BASE_RANDOM_H_
#define OPREG_BASE_RANDOM_H_

#include <cstdint>

#include "opreg/export.h"

namespace opreg {

struct KernelCall;

// Immutable and thread-safe.
class RandomStream {
 public:
  // The next stream of the run. A kernel takes one for each call, outside its parallel loops.
  static RandomStream Next(const KernelCall& call);

  OPREG_HD uint64_t Bits(int64_t index) const {
    return Mix(key_ + kGoldenRatio * static_cast<uint64_t>(index));
  }

  // In [0, 1), with 53 random bits.
  OPREG_HD double Uniform(int64_t index) const {
    return static_cast<double>(Bits(index) >> 11) * 0x1p-53;
  }

  // A stream of its own for an element that needs an unknown number of draws.
  RandomStream Substream(int64_t index) const {
    RandomStream substream = *this;
    substream.key_ = Bits(index);
    return substream;
  }

 private:
  friend class RandomSource;

  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  explicit RandomStream(uint64_t number) : key_(Mix(number * kGoldenRatio + 1)) {}

  // The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
  OPREG_HD static uint64_t Mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t key_;
};

}  // namespace opreg

#endif  // OPREG_BASE_RANDOM_H_
