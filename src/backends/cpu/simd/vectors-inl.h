// Helpers for the files in this folder. Like them, it is compiled once for each instruction set.
#if defined(OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include "backends/cpu/simd/routines.h"

// An array of vectors stays in registers only if every loop over it is unrolled. Under a sanitizer
// nothing stays in registers, and unrolling would only slow the build.
#ifdef OPREG_SANITIZED
#define OPREG_UNROLL
#else
#define OPREG_UNROLL _Pragma("GCC unroll 24")
#endif

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Full = hn::ScalableTag<float>;
inline constexpr int64_t kLanes = hn::MaxLanes(Full());

// Calls body(tag, index) for vectors that cover [0, count) exactly: full ones, then narrower ones.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Full(), i);
  if constexpr (kLanes > 4) {
    for (; i + 4 <= count; i += 4) body(hn::CappedTag<float, 4>(), i);
  }
  if constexpr (kLanes > 1) {
    for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
  }
}

// max(x, low) and min(x, high), except that a NaN in x stays. x86 has that for free.
template <typename V>
HWY_INLINE V AtLeast(V x, V low) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}
template <typename V>
HWY_INLINE V AtMost(V x, V high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

// Clamps vectors in place.
template <typename D, size_t kCount>
HWY_INLINE void ClampAll(D d, const Clamp& clamp, hn::Vec<D> (&values)[kCount]) {
  if (clamp.slope != 1) {
    const auto slope = hn::Set(d, clamp.slope);
    OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) {
      values[i] =
          hn::IfThenElse(hn::Lt(values[i], hn::Zero(d)), hn::Mul(values[i], slope), values[i]);
    }
  }
  const auto low = hn::Set(d, clamp.low);
  const auto high = hn::Set(d, clamp.high);
  OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) values[i] =
      AtMost(AtLeast(values[i], low), high);
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
