// Index arithmetic in 32 bits and without division, for which a GPU has no instruction.
#ifndef OPREG_BACKENDS_CUDA_OFFSET_CALCULATOR_H_
#define OPREG_BACKENDS_CUDA_OFFSET_CALCULATOR_H_

#include <bit>
#include <cstdint>
#include <vector>

#include "opreg/shape.h"

namespace opreg::cuda {

// Divides numbers up to INT32_MAX by multiplying with a rounded-up reciprocal, as in Granlund and
// Montgomery, "Division by invariant integers using multiplication", 1994. Trivially copyable.
class Divisor {
 public:
  Divisor() : Divisor(1) {}
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)), shift_(31 + std::bit_width(value_ - 1)) {
    factor_ = static_cast<uint32_t>(((uint64_t{1} << shift_) + value_ - 1) / value_);
  }

  OPREG_HD uint32_t value() const { return value_; }
  OPREG_HD uint32_t Quotient(uint32_t n) const { return uint64_t{n} * factor_ >> shift_; }
  OPREG_HD uint32_t Remainder(uint32_t n) const { return n - Quotient(n) * value_; }

 private:
  uint32_t value_;
  uint32_t factor_;
  uint32_t shift_;
};

// From an index into a dense tensor to the same place in some strided ones. Trivially copyable.
class OffsetCalculator {
 public:
  static constexpr int kTensors = 3;
  struct Axis {
    int64_t extent;
    int64_t strides[kTensors];
  };
  using Axes = std::vector<Axis>;  // The outermost first.
  struct Offsets {
    int32_t of[kTensors];
  };

  // Leaves out axes of extent 1, and joins those that all tensors cross evenly. One always remains.
  static Axes Merged(const Axes& axes);
  // Over `shape`, of dense tensors that broadcast to it.
  static Axes Broadcasting(const Shape& shape, const std::vector<Shape>& tensors);

  explicit OffsetCalculator(const Axes& axes);

  OPREG_HD Offsets operator()(uint32_t index) const {
    Offsets offsets{};
    for (int axis = 0; axis < rank_; ++axis) {
      const uint32_t rest = extents_[axis].Quotient(index);
      const auto position = static_cast<int32_t>(index - rest * extents_[axis].value());
      for (int i = 0; i < kTensors; ++i) offsets.of[i] += position * strides_[axis][i];
      index = rest;
    }
    return offsets;
  }

 private:
  static constexpr int kMostAxes = kMaxRank + 1;  // An element may count as an axis of bytes.

  int rank_ = 0;
  Divisor extents_[kMostAxes];  // The innermost first.
  int32_t strides_[kMostAxes][kTensors] = {};
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_OFFSET_CALCULATOR_H_
