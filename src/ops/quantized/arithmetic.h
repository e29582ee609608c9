// The formulas between reals and quantised integers, and the descriptors of the nodes that apply
// them. Every kernel follows these to the bit.
#ifndef OPREG_OPS_QUANTIZED_ARITHMETIC_H_
#define OPREG_OPS_QUANTIZED_ARITHMETIC_H_

#include <algorithm>
#include <cmath>
#include <limits>

#include "opreg/kernel.h"
#include "opreg/op_traits.h"

namespace opreg::ops {

constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }

// What every reader of a quantised tensor assumes that its bound has become.
constexpr double LevelsOf(DType dtype) {
  return dtype == DType::kInt8 ? 127.5 : dtype == DType::kUint8 ? 255.5 : 0x1p31;
}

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

// The larger magnitude of a minimum and of the maximum after it, among the inputs.
inline float BoundOf(const KernelCall& call, size_t minimum = 1) {
  return std::max(std::abs(*call.in<float>(minimum)), std::abs(*call.in<float>(minimum + 1)));
}

// What a real is multiplied by, if `bound` is to become `levels`.
inline float FactorOf(float levels, float bound) { return bound > 0 ? levels / bound : 0; }

// The same activation for reals that were multiplied by `factor`, which is not negative.
inline FusedActivation Scaled(FusedActivation activation, float factor) {
  for (float* bound : {&activation.low, &activation.high}) {
    if (!std::isnan(*bound * factor)) *bound *= factor;
  }
  return activation;
}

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
// int8 times the unit of its row, which input 1 has.
struct DequantizeRowsDesc {
  static constexpr const char* kKind = "dequantize rows";
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_QUANTIZED_ARITHMETIC_H_
