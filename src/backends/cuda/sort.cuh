// A merge sort in which each entry finds its own place, by binary searches. Threads share nothing,
// so it needs no barrier and no atomic, and rows may have any number and length.
#ifndef OPREG_BACKENDS_CUDA_SORT_CUH_
#define OPREG_BACKENDS_CUDA_SORT_CUH_

#include <bit>
#include <cmath>
#include <utility>

#include "backends/cuda/launch.cuh"
#include "backends/cuda/offset_calculator.h"

namespace opreg::cuda {

// Keys that are ordered as the numbers are, with NaN above all.
OPREG_DEVICE inline uint32_t SortKey(float x) {
  if (std::isnan(x)) return UINT32_MAX;
  const auto bits = std::bit_cast<uint32_t>(x);
  return x < 0 ? ~bits : bits | 0x80000000;
}

// No two of a row are equal, so there is only one order.
struct SortEntry {
  OPREG_DEVICE static SortEntry Of(uint32_t key, uint32_t position) {
    return {uint64_t{key} << 32 | position};
  }
  OPREG_DEVICE uint32_t key() const { return bits >> 32; }
  OPREG_DEVICE uint32_t position() const { return static_cast<uint32_t>(bits); }

  // How many of `count` sorted entries come before this one.
  OPREG_DEVICE uint32_t RankAmong(const SortEntry* sorted, uint32_t count) const {
    uint32_t rank = 0;
    while (rank < count) {
      const uint32_t middle = (rank + count) / 2;
      if (sorted[middle].bits < bits) {
        rank = middle + 1;
      } else {
        count = middle;
      }
    }
    return rank;
  }

  uint64_t bits;
};

template <typename Key>
struct MakeEntries {
  OPREG_DEVICE void operator()(uint32_t i, const Operands& t) const {
    const uint32_t position = length.Remainder(i);
    entries[i] = SortEntry::Of(key(length.Quotient(i), position, t), position);
  }
  Key key;
  Divisor length;
  SortEntry* entries;
};

// Merges each kWays sorted runs of a row into one. Only the first `kept` entries of a run exist.
struct MergeRuns {
  static constexpr int kWayBits = 3;
  static constexpr int kWays = 1 << kWayBits;

  OPREG_DEVICE void operator()(uint32_t i, const Operands& /*t*/) const {
    const uint32_t position = length.Remainder(i);
    const int64_t run = int64_t{1} << run_bits;
    if ((position & (run - 1)) >= kept) return;
    const uint32_t row = i - position;
    const int64_t first = position & ~(kWays * run - 1);
    const int64_t end = std::min<int64_t>(first + kWays * run, length.value());
    const SortEntry entry = from[i];
    uint32_t rank = 0;
    for (int64_t start = first; start < end; start += run) {
      rank += entry.RankAmong(from + row + start, std::min(std::min(run, kept), end - start));
    }
    if (rank < kept) to[row + first + rank] = entry;
  }

  Divisor length;
  int64_t kept;
  int run_bits;
  const SortEntry* from;
  SortEntry* to;
};

// Finds the `kept` lowest keys of each row, in order. Immutable and thread-safe.
class RowSort {
 public:
  RowSort(KernelSetup& setup, int64_t rows, int64_t length, int64_t kept)
      : count_(rows * length),
        length_(length),
        kept_(kept),
        entries_(setup.ReserveScratch(2 * count_ * int64_t{sizeof(SortEntry)})) {}

  // Sorts key(row, position, operands). The result of a row starts at row * length.
  template <typename Key>
  const SortEntry* Queue(const KernelCall& call, const Operands& operands, const Key& key) const {
    auto* from = call.get<SortEntry>(entries_);
    SortEntry* to = from + count_;
    QueueElements(call, count_, operands, MakeEntries<Key>{key, length_, from});
    for (int bits = 0; int64_t{1} << bits < length_.value(); bits += MergeRuns::kWayBits) {
      QueueElements(call, count_, {}, MergeRuns{length_, kept_, bits, from, to});
      std::swap(from, to);
    }
    return from;
  }

 private:
  int64_t count_;
  Divisor length_;
  int64_t kept_;
  Scratch entries_;
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_SORT_CUH_
