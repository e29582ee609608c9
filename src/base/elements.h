// Reading, writing and converting elements of any dtype.
#ifndef OPREG_BASE_ELEMENTS_H_
#define OPREG_BASE_ELEMENTS_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "opreg/dtype.h"

namespace opreg {

// IEEE binary16. Conversions round to nearest, ties to even, in any floating-point mode.
struct Half {
  Half() = default;
  OPREG_HD explicit Half(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffff;
    uint32_t result = 0;
    if (magnitude >= 0x47800000) {  // 65536 and over, or not a number.
      result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude >= 0x38800000) {  // Normal: only the exponent's bias changes.
      result = RoundedShift(magnitude - 0x38000000, 13);
    } else if (magnitude >= 0x33000000) {  // Subnormal.
      result = RoundedShift((magnitude & 0x7fffff) | 0x800000, 126 - (magnitude >> 23));
    }
    bits = static_cast<uint16_t>(result | (all >> 16 & 0x8000));
  }

  OPREG_HD explicit operator float() const {
    // Without a branch, so that loops are vectorised. A subnormal gets a leading 1, and loses it.
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t leading = -uint32_t{magnitude < 0x400} & 0x38800000;
    const uint32_t bias = 0x38000000 + (-uint32_t{magnitude >= 0x7c00} & 0x38000000);
    const float value =
        std::bit_cast<float>((magnitude << 13) + (bias | leading)) - std::bit_cast<float>(leading);
    return std::bit_cast<float>((std::bit_cast<uint32_t>(value) & 0x7fffffff) | (bits & 0x8000U)
                                                                                    << 16);
  }

  OPREG_HD static uint32_t RoundedShift(uint32_t value, uint32_t by) {
    return (value + (1U << (by - 1)) - 1 + (value >> by & 1)) >> by;
  }

  uint16_t bits;
};

// The upper half of a float32. MXNet converts by cutting the lower half off, except in mixed
// precision, where it rounds to nearest, ties to even.
struct Bfloat16 {
  Bfloat16() = default;
  OPREG_HD explicit Bfloat16(float value)
      : bits(value != value ? 0x7fc0
                            : static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16)) {}
  OPREG_HD static Bfloat16 Nearest(float value) {
    Bfloat16 nearest(value);
    if (value == value) nearest.bits = Half::RoundedShift(std::bit_cast<uint32_t>(value), 16);
    return nearest;
  }
  OPREG_HD explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// A byte that means true unless it is 0. Unlike bool, it may hold whatever a caller sends.
struct Bool {
  uint8_t byte;
};

// static_cast, but defined for every value: reals truncate and saturate to int64 (NaN gives 0),
// and narrower integers wrap.
template <typename To, typename From>
OPREG_HD To ConvertElement(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return ConvertElement<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (std::is_class_v<From>) {
    return ConvertElement<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return Bool{value != 0};
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (value > From(-0x1p63) && value < From(0x1p63)) {
      return static_cast<To>(static_cast<int64_t>(value));
    }
    return static_cast<To>(value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0);
  } else {
    return static_cast<To>(value);
  }
}

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
OPREG_HD auto VisitDType(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::kFloat64:
      return visit(double{});
    case DType::kFloat16:
      return visit(Half{});
    case DType::kBfloat16:
      return visit(Bfloat16{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kBool:
      return visit(Bool{});
    default:
      return visit(float{});
  }
}

// Element `index` of an array whose dtype is known only at run time, such as a tensor of indices.
template <typename To>
OPREG_HD To LoadElement(const void* data, DType dtype, int64_t index) {
  return VisitDType(dtype, [&]<typename From>(From) {
    return ConvertElement<To>(static_cast<const From*>(data)[index]);
  });
}

template <typename From>
OPREG_HD void StoreElement(void* data, DType dtype, int64_t index, From value) {
  VisitDType(dtype,
             [&]<typename To>(To) { static_cast<To*>(data)[index] = ConvertElement<To>(value); });
}

void ConvertElements(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count);

}  // namespace opreg

#endif  // OPREG_BASE_ELEMENTS_H_
