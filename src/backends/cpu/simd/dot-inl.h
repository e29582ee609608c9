// The one instruction in which the products of different element types differ. A vector holds
// 32-bit words, and each word of `sum` gets the dot product of the same words of `a` and `b`.
// Highway 1.0 has none of those but for floats. The targets without vectors spell them out, which
// also lets any machine test the code around them.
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

struct FloatSums {
  using Word = float;
  static constexpr bool kSumsFloats = true;
  static constexpr int kRows = kTileRows;
  static HWY_INLINE Words Sum(Words a, Words b) { return hn::Add(a, b); }
};

struct IntegerSums {
  using Word = float;
  static constexpr bool kSumsFloats = false;
  static constexpr int kRows = kTileRows;
  static HWY_INLINE Words Sum(Words a, Words b) {
    const hn::Rebind<uint32_t, Full> d;
    return hn::BitCast(Full(), hn::Add(hn::BitCast(d, a), hn::BitCast(d, b)));
  }
};

#if HWY_TARGET != HWY_SCALAR
// Its words are twice as wide, and each counts as two of the others.
struct DoubleSums {
  using Word = double;
  static constexpr bool kSumsFloats = false;
  static constexpr int kRows = kTileRows;

  static HWY_INLINE auto Doubles(Words words) {
    return hn::BitCast(hn::ScalableTag<double>(), words);
  }
  static HWY_INLINE Words Sum(Words a, Words b) {
    return hn::BitCast(Full(), hn::Add(Doubles(a), Doubles(b)));
  }
};
#endif

// A vector of `b`, in the order in which the product takes its terms.
template <typename Dot>
HWY_INLINE Words LoadWeights(const float* b) {
  if constexpr (requires { &Dot::Arrange; }) {
    return Dot::Arrange(hn::LoadU(Full(), b));
  } else {
    return hn::LoadU(Full(), b);
  }
}

#if HWY_ARCH_ARM_A64

// NEON broadcasts no operand from memory, but multiplies by any one word of a register. So these
// take word kWord of `a`, and one load serves several steps. They are assembly, since
// intrinsics beyond Armv8.0 would need a target of their own.

// Lets the assembler accept those, and whatever -mcpu may have enabled for the rest of the file.
#define OPREG_NEWER_ARM ".arch armv8.6-a+crypto+sha3+fp16+sve2\n\t"

// Defines Add as one instruction, with the operands sum, b, a and kWord.
#define OPREG_ADD_BY_WORD(instruction)                                              \
  template <int kWord = 0>                                                          \
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {                        \
    asm volatile(instruction : "+w"(sum.raw) : "w"(b.raw), "w"(a.raw), "n"(kWord)); \
  }

struct FloatDot : FloatSums {
  OPREG_ADD_BY_WORD("fmla %0.4s, %1.4s, %2.s[%3]")
};

struct DoubleDot : DoubleSums {
  OPREG_ADD_BY_WORD("fmla %0.2d, %1.2d, %2.d[%3]")
};

// Two bfloat16 by two bfloat16.
struct Bfloat16Dot : FloatSums {
  OPREG_ADD_BY_WORD(OPREG_NEWER_ARM "bfdot %0.4s, %1.8h, %2.2h[%3]")
};

// Four uint8 by four int8.
struct ByteDot : IntegerSums {
  OPREG_ADD_BY_WORD(OPREG_NEWER_ARM "sudot %0.4s, %1.16b, %2.4b[%3]")
};

// Four int8 by four int8.
struct SignedByteDot : IntegerSums {
  OPREG_ADD_BY_WORD(OPREG_NEWER_ARM "sdot %0.4s, %1.16b, %2.4b[%3]")
};

#undef OPREG_ADD_BY_WORD

// Two int16 by two int16.
struct ShortDot : IntegerSums {
  // The first terms of the words, and then the second.
  static HWY_INLINE Words Arrange(Words b) {
    const int16x8_t terms = vreinterpretq_s16_f32(b.raw);
    return Words(vreinterpretq_f32_s16(vuzp1q_s16(terms, vrev32q_s16(terms))));
  }
  template <int kWord = 0>
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]\n\tsmlal2 %0.4s, %1.8h, %2.h[%4]"
                 : "+&w"(sum.raw)
                 : "w"(b.raw), "x"(a.raw), "n"(2 * kWord), "n"(2 * kWord + 1));
  }
};

#else

struct FloatDot : FloatSums {
  static HWY_INLINE void Add(Words a, Words b, Words& sum) { Accumulate(a, b, sum); }
};

#if HWY_TARGET != HWY_SCALAR
struct DoubleDot : DoubleSums {
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum = hn::BitCast(Full(), hn::MulAdd(Doubles(a), Doubles(b), Doubles(sum)));
#endif
  }
};
#endif

// Two bfloat16 by two bfloat16.
struct Bfloat16Dot : FloatSums {
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    const hn::Rebind<uint32_t, Full> d;
    const auto first = [&](Words x) HWY_ATTR {
      return hn::BitCast(Full(), hn::ShiftLeft<16>(hn::BitCast(d, x)));
    };
    const auto second = [&](Words x) HWY_ATTR {
      return hn::BitCast(Full(), hn::And(hn::BitCast(d, x), hn::Set(d, 0xffff0000)));
    };
    sum = hn::MulAdd(first(a), first(b), hn::MulAdd(second(a), second(b), sum));
#endif
  }
};

// Four uint8 by four int8, as in VNNI.
struct ByteDot : IntegerSums {
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    float words[3][kLanes];
    hn::StoreU(a, Full(), words[0]);
    hn::StoreU(b, Full(), words[1]);
    hn::StoreU(sum, Full(), words[2]);
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const auto x = std::bit_cast<std::array<uint8_t, 4>>(words[0][lane]);
      const auto y = std::bit_cast<std::array<int8_t, 4>>(words[1][lane]);
      auto total = std::bit_cast<uint32_t>(words[2][lane]);
      for (size_t i = 0; i < x.size(); ++i) total += x[i] * y[i];
      words[2][lane] = std::bit_cast<float>(total);
    }
    sum = hn::LoadU(Full(), words[2]);
#endif
  }
};

#endif  // HWY_ARCH_ARM_A64

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

// Two int16 by two int16.
struct ShortDot : IntegerSums {
  static HWY_INLINE void Add(Words a, Words b, Words& sum) {
#if HWY_TARGET <= HWY_AVX2
    Words products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw));
#else
    asm volatile("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum.raw), "+&x"(a.raw) : "x"(b.raw));
#endif
  }
};

// Each int16 of the result is two uint8 by two int8, saturated.
template <typename V>
HWY_INLINE V SaturatedPairs(V unsigned_bytes, V signed_bytes) {
  V pairs = unsigned_bytes;
#if HWY_TARGET <= HWY_AVX2
  asm volatile("vpmaddubsw %2, %1, %0"
               : "=v"(pairs.raw)
               : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm volatile("pmaddubsw %1, %0" : "+x"(pairs.raw) : "x"(signed_bytes.raw));
#endif
  return pairs;
}

// Adds both int16 of each word to its sum.
HWY_INLINE void AddPairs(Words pairs, Words& sum) {
  ShortDot::Add(pairs, hn::BitCast(Full(), hn::Set(hn::ScalableTag<int16_t>(), 1)), sum);
}

// Four bytes by four bytes, of which `a` are of type T and `b` of the other. It is a third faster
// than ShortDot, but wrong where a pair saturates: see integer_gemm.cc.
template <typename T>
struct SaturatingDot : IntegerSums {
  static constexpr int kRows =
      kLanes >= 16 ? kTileRows : kTileRows - 1;  // The ones need a register.

  template <typename V>
  static HWY_INLINE V Pairs(V a, V b) {
    return std::is_signed_v<T> ? SaturatedPairs(b, a) : SaturatedPairs(a, b);
  }
  static HWY_INLINE void Add(Words a, Words b, Words& sum) { AddPairs(Pairs(a, b), sum); }
};

#endif

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_DOT_INL_H_
