// The one instruction in which the products of different element types differ. A vector holds
// 32-bit words, and each word of `sum` gets the dot product of the same words of `a` and `b`.
// Highway 1.0 has none of those for integers.
#if defined(OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_
#endif

#include <array>
#include <bit>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

using Words = hn::Vec<Full>;

struct FloatDot {
  static constexpr int64_t kTerms = 1;
  static HWY_INLINE void Add(Words a, Words b, Words& sum) { Accumulate(a, b, sum); }
  static HWY_INLINE Words Sum(Words a, Words b) { return hn::Add(a, b); }
};

struct IntegerSums {
  static HWY_INLINE Words Sum(Words a, Words b) {
    const hn::Rebind<uint32_t, Full> d;
    return hn::BitCast(Full(), hn::Add(hn::BitCast(d, a), hn::BitCast(d, b)));
  }
};

// Four uint8 by four int8, as in VNNI.
struct ByteDot : IntegerSums {
  static constexpr int64_t kTerms = 4;
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    float words[3][kLanes];
    hn::StoreU(a, Full(), words[0]);
    hn::StoreU(b, Full(), words[1]);
    hn::StoreU(sum, Full(), words[2]);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const auto x = std::bit_cast<std::array<uint8_t, kTerms>>(words[0][lane]);
      const auto y = std::bit_cast<std::array<int8_t, kTerms>>(words[1][lane]);
      auto total = std::bit_cast<uint32_t>(words[2][lane]);
      for (int64_t i = 0; i < kTerms; ++i) total += x[i] * y[i];
      words[2][lane] = std::bit_cast<float>(total);
    }
    sum = hn::LoadU(Full(), words[2]);
#endif
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
// Two int16 by two int16. x86's older instruction for bytes is a third faster, but saturates.
struct ShortDot : IntegerSums {
  static constexpr int64_t kTerms = 2;
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_TARGET <= HWY_AVX2
    Words products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw));
#else
    const __m128i products = _mm_madd_epi16(_mm_castps_si128(a.raw), _mm_castps_si128(b.raw));
    sum = Sum(sum, Words{_mm_castsi128_ps(products)});
#endif
  }
};
#endif

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_
