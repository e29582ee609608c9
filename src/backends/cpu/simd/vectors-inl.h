// Helpers for the files in this folder. Like them, it is compiled once for each instruction set.
#if defined(OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "backends/cpu/simd/dispatch.h"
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
inline constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes >= 16 ? 32 : 16;
inline constexpr int kPanelVectors = kRegisters / 8;  // Of packed weights.
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

// sum += a * b, in the sum's own register. Left to choose among the forms of this instruction, g++
// moves the sums of an unrolled loop from register to register until they spill.
template <typename V>
HWY_INLINE void Accumulate(V a, V b, V& sum) {
#if HWY_COMPILER_GCC_ACTUAL && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(OPREG_SANITIZED)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

template <typename Word>
HWY_INLINE hn::Vec<Full> BroadcastWord(const void* from) {
  Word word;  // That of a tensor of bytes may not be aligned.
  std::memcpy(&word, from, sizeof word);
  return hn::BitCast(Full(), hn::Set(hn::ScalableTag<Word>(), word));
}

// Hides where an address came from, so that the compiler uses it with constant offsets. Otherwise
// it keeps a variable for each offset, on the stack.
template <typename T>
HWY_INLINE T Opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

// Calls body(tag, index) for vectors that cover [first, end): full ones, then narrower ones. If it
// `may_repeat` elements of [0, end), the last vector reaches back instead.
template <typename Body>
HWY_INLINE void ForEachVectorFrom(int64_t first, int64_t end, bool may_repeat, const Body& body) {
  const auto take = [&](auto d) __attribute__((always_inline)) HWY_ATTR {
    constexpr int64_t kWidth = hn::MaxLanes(decltype(d)());
    for (const int64_t stop = may_repeat && end >= kWidth ? end : end - kWidth + 1; first < stop;
         first += kWidth) {
      body(d, may_repeat && first > end - kWidth ? end - kWidth : first);
    }
  };
  take(Full());
  if constexpr (kLanes > 4) take(hn::CappedTag<float, 4>());
  if constexpr (kLanes > 1) take(hn::CappedTag<float, 1>());
}

template <typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  ForEachVectorFrom(0, count, false, body);
}

// For rows too short to pay for a call of memcpy. The columns are the outer loop, so that the width
// of a vector is chosen once for all rows.
HWY_INLINE void CopyNarrow(const Block m) {
  ForEachVectorFrom(0, m.columns, true, [=](auto d, int64_t i) HWY_ATTR {
    for (int64_t row = 0; row < m.rows; ++row) {
      hn::StoreU(hn::LoadU(d, m.from + row * m.from_stride + i), d, m.to + row * m.to_stride + i);
    }
  });
}

template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadReals(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<T, int32_t>) {  // Which were stored as floats.
    const auto words = hn::LoadU(d, reinterpret_cast<const float*>(from));
    return hn::ConvertTo(d, hn::BitCast(hn::Rebind<int32_t, D>(), words));
  } else {
    const hn::Rebind<int32_t, D> wide;
    return hn::ConvertTo(d, hn::PromoteTo(wide, hn::LoadU(hn::Rebind<T, D>(), from)));
  }
}

// Bit i is lane i, of at most 16.
template <typename D, typename Mask>
HWY_INLINE uint64_t BitsOf(D d, Mask mask) {
  uint8_t bits[8] = {};
  hn::StoreMaskBits(d, mask, bits);
  return bits[0] | uint64_t{bits[1]} << 8;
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

// A FusedActivation that knows which of its steps change anything.
class VectorActivation {
 public:
  VectorActivation() = default;
  explicit VectorActivation(const FusedActivation& activation)
      : activation_(activation),
        has_slope_(activation.slope != 1),
        has_low_(activation.low != FusedActivation().low),
        has_high_(activation.high != FusedActivation().high) {}

  template <typename D, size_t kCount>
  HWY_INLINE void operator()(D d, hn::Vec<D> (&y)[kCount]) const {
    const VectorActivation& self =
        *Opaque(this);  // Or its constants would take registers from the sums.
    if (self.activation_.is_hard_swish) {
      const auto sixth = hn::Set(d, self.sixth_);
      const auto half = hn::Set(d, self.half_);
      OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) {
        const auto gate = hn::Max(hn::MulAdd(y[i], sixth, half), hn::Zero(d));
        y[i] = hn::Mul(y[i], hn::Min(gate, hn::Add(half, half)));
      }
      return;
    }
    if (self.has_slope_) {
      const auto slope = hn::Set(d, self.activation_.slope);
      OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) {
        y[i] = hn::IfThenElse(hn::Lt(y[i], hn::Zero(d)), hn::Mul(y[i], slope), y[i]);
      }
    }
    if (self.has_low_) {
      const auto low = hn::Set(d, self.activation_.low);
      OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) y[i] = AtLeast(y[i], low);
    }
    if (self.has_high_) {
      const auto high = hn::Set(d, self.activation_.high);
      OPREG_UNROLL for (size_t i = 0; i < kCount; ++i) y[i] = AtMost(y[i], high);
    }
  }

 private:
  FusedActivation activation_;
  bool has_slope_ = false;
  bool has_low_ = false;
  bool has_high_ = false;
  float sixth_ = 1 / 6.0F;
  float half_ = 0.5F;
};

// Asks for the cache line at `address`, which need not exist. Level 2 leaves the first alone.
template <int kLevel = 1>
HWY_INLINE void FetchLine(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - kLevel);  // NOLINT(*-to-ptr)
}

// The same for `count` floats from `base + first` on.
HWY_INLINE void Fetch(const float* base, int64_t first, int64_t count) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(base) + first * sizeof(float);
  OPREG_UNROLL for (int64_t byte = 0; byte < count * int64_t{sizeof(float)}; byte += 64) {
    FetchLine(start + byte);
  }
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_VECTORS_INL_H_
