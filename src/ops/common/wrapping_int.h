// The element type of integer kernels (OpDef::integer_kernel), which lets them share a template
// with those for floats.
#ifndef OPREG_OPS_COMMON_WRAPPING_INT_H_
#define OPREG_OPS_COMMON_WRAPPING_INT_H_

#include <compare>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "base/elements.h"

namespace opreg::ops {

// An int64 whose arithmetic is defined for all values: it wraps, and a quotient by 0 is 0.
// Thread-compatible.
class WrappingInt {
 public:
  WrappingInt() = default;
  template <std::integral T>
  OPREG_HD constexpr WrappingInt(T value) : value_(static_cast<int64_t>(value)) {}
  OPREG_HD explicit WrappingInt(double real) : value_(ConvertElement<int64_t>(real)) {}

  OPREG_HD int64_t value() const { return value_; }
  OPREG_HD uint64_t bits() const { return static_cast<uint64_t>(value_); }
  OPREG_HD uint64_t magnitude() const { return value_ < 0 ? -bits() : bits(); }

  // What is left of it in a tensor of `dtype`.
  OPREG_HD WrappingInt Narrowed(DType dtype) const {
    return VisitDType(
        dtype, [&]<typename T>(T) { return ConvertElement<int64_t>(ConvertElement<T>(value_)); });
  }

  friend bool operator==(WrappingInt, WrappingInt) = default;
  friend auto operator<=>(WrappingInt a, WrappingInt b) { return a.value_ <=> b.value_; }
  OPREG_HD friend WrappingInt operator-(WrappingInt a) { return -a.bits(); }
  OPREG_HD friend WrappingInt operator+(WrappingInt a, WrappingInt b) {
    return a.bits() + b.bits();
  }
  OPREG_HD friend WrappingInt operator-(WrappingInt a, WrappingInt b) {
    return a.bits() - b.bits();
  }
  OPREG_HD friend WrappingInt operator*(WrappingInt a, WrappingInt b) {
    return a.bits() * b.bits();
  }
  OPREG_HD friend WrappingInt operator/(WrappingInt a, WrappingInt b) {
    return b.value_ == 0 || b.value_ == -1 ? a * b : WrappingInt(a.value_ / b.value_);
  }
  OPREG_HD WrappingInt& operator+=(WrappingInt other) { return *this = *this + other; }
  OPREG_HD WrappingInt& operator*=(WrappingInt other) { return *this = *this * other; }

 private:
  int64_t value_;
};

// The type in which many elements of type T are added up.
template <typename T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, T>;

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_WRAPPING_INT_H_
