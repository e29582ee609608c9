// The formulas between reals and quantised integers, and the descriptors of the nodes that apply
// them. Every kernel follows these to the bit.
#ifndef OPREG_OPS_QUANTIZED_ARITHMETIC_H_
#define OPREG_OPS_QUANTIZED_ARITHMETIC_H_

#include <algorithm>
#include <cmath>
#include <limits>

#include "opreg/kernel.h"

namespace opreg::ops {

constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

// Calls `visit` with a number of that dtype, which must be int8 or uint8.
template <typename Visitor>
auto VisitByte(DType dtype, const Visitor& visit) {
  return dtype == DType::kInt8 ? visit(int8_t{}) : visit(uint8_t{});
}

// Saturates, and turns NaN into 0.
template <typename Integer>
OPREG_HD Integer ToInteger(float value, bool truncate) {
  using Real = std::conditional_t<sizeof(Integer) == 1, float, double>;
  // Adding this leaves no bits for a fraction. Unlike a call of rint, it can be vectorised.
  constexpr Real kRounder = sizeof(Integer) == 1 ? 0x1.8p23 : 0x1.8p52;
  constexpr Real kLowest = std::numeric_limits<Integer>::min();
  constexpr Real kHighest = std::numeric_limits<Integer>::max();
  const Real clamped = std::min(std::max<Real>(value == value ? value : 0, kLowest), kHighest);
  return static_cast<Integer>(truncate ? clamped : clamped + kRounder - kRounder);
}

// The larger magnitude of inputs 1 and 2, which are the bounds of a conversion.
inline float BoundOf(const KernelCall& call) {
  return std::max(std::abs(*call.in<float>(1)), std::abs(*call.in<float>(2)));
}

// What a real is multiplied by, if `bound` is to become `levels`.
inline float FactorOf(float levels, float bound) { return bound > 0 ? levels / bound : 0; }

// ToInteger(x * FactorOf(levels, bound)).
struct QuantizeDesc {
  static constexpr const char* kKind = "quantize";
  float levels;
  bool truncates;
};
// q * (bound / levels).
struct DequantizeDesc {
  static constexpr const char* kKind = "dequantize";
  float levels;
};
// Each row of a weight, quantised to int8 by its own largest element and made real again.
struct RoundRowsDesc {
  static constexpr const char* kKind = "round rows";
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_QUANTIZED_ARITHMETIC_H_
