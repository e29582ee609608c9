// Products of 8-bit integers, with exact int32 sums.
//
// Without VNNI, x86's instruction for bytes saturates the sum of two neighbouring products. That
// takes two large terms of the data side by side, which about one word in a hundred has. So the
// product is computed with that instruction, and what it lost at those words is added afterwards.
// None of Arm's instructions saturates.
#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/integer_gemm.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/narrow-inl.h"
#include "backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

template <typename Dot>
constexpr GemmRoutines kExactProducts = {kLanes, kPanelWidth, Multiply<Dot>, ConvolveNarrow<Dot>};

#if !HWY_ARCH_ARM_A64 && (!HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3 || HWY_TARGET > HWY_SSSE3)
const IntegerGemmRoutines* ByteRoutinesFor(DType data) {
  static constexpr IntegerGemmRoutines kUnsigned = {kExactProducts<ByteDot>, 4};
  static constexpr IntegerGemmRoutines kSigned = {kExactProducts<ByteDot>, 4, 128};
  return data == DType::kInt8 ? &kSigned : &kUnsigned;
}
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3

// Adds to a row of the product what saturation took from the word at `a`, whose weights start at
// `b`. A single product never saturates, and what is lost fits an int16.
template <typename T>
HWY_INLINE void Mend(const PanelProduct& p, const void* a, const float* b, float* c) {
  using Dot = SaturatingDot<T>;
  const Full d;
  const hn::ScalableTag<uint32_t> words;
  const hn::ScalableTag<int16_t> shorts;
  uint32_t word = 0;
  std::memcpy(&word, a, sizeof word);
  const Words both = hn::BitCast(d, hn::Set(words, word));
  const Words even = hn::BitCast(d, hn::Set(words, word & 0x00ff00ff));
  const Words odd = hn::Xor(both, even);
  const int64_t width = std::min(p.columns, kPanelWidth);
  for (const float* const end = c + p.columns; c != end; c += width, b += p.panel_stride) {
    OPREG_UNROLL for (int64_t i = 0; i < kPanelWidth; i += kLanes) {
      if (i == width) break;
      const Words weights = hn::LoadU(d, b + i);
      const auto pairs = [&](Words x)
                             HWY_ATTR { return hn::BitCast(shorts, Dot::Pairs(x, weights)); };
      Words sum = hn::LoadU(d, c + i);
      AddPairs(hn::BitCast(d, hn::Sub(hn::Add(pairs(even), pairs(odd)), pairs(both))), sum);
      hn::StoreU(sum, d, c + i);
    }
  }
}

// Bit i tells whether some weights would make word i saturate. Adds signed terms to `total`.
template <typename T>
HWY_INLINE uint64_t FindLargeWords(const float* a, int64_t count, Words& total) {
  constexpr uint16_t kMostSafePair = std::is_signed_v<T> ? INT16_MAX / 255 : -INT16_MIN / 128;
  const hn::ScalableTag<uint8_t> bytes;
  const hn::ScalableTag<int16_t> shorts;
  const hn::ScalableTag<uint16_t> magnitudes;
  const hn::ScalableTag<int32_t> words;
  const auto check = [&](hn::Vec<decltype(bytes)> x) HWY_ATTR {
    const Words pairs =
        SaturatingDot<T>::Pairs(hn::BitCast(Full(), x), hn::BitCast(Full(), hn::Set(bytes, 1)));
    auto sizes = hn::BitCast(shorts, pairs);
    if constexpr (std::is_signed_v<T>) {
      AddPairs(pairs, total);
      sizes = hn::Abs(sizes);
    }
    const auto excess =
        hn::SaturatedSub(hn::BitCast(magnitudes, sizes), hn::Set(magnitudes, kMostSafePair));
    return BitsOf(words, hn::Gt(hn::BitCast(words, excess), hn::Zero(words)));
  };
  uint64_t mask = 0;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    mask |= check(hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(a + i))) << i;
  }
  if (i == count) return mask;
  uint8_t rest[kLanes * sizeof(float)] = {};
  std::memcpy(rest, static_cast<const void*>(a + i), (count - i) * sizeof(float));
  return mask | check(hn::LoadU(bytes, rest)) << i;
}

// With signed data it is the weights that are unsigned: they are held plus 128.
template <typename T>
void MultiplyAndMend(const PanelProduct& product) {
  Multiply<SaturatingDot<T>>(product);
  const PanelProduct p = product;  // A copy, which no store can alias.
  const int64_t width = std::min(p.columns, kPanelWidth);
  for (int64_t row = 0; row < p.rows; ++row) {
    float* const c = p.c + row * p.c_stride;
    Words total = hn::Zero(Full());
    for (int64_t run = 0; run < p.runs; ++run) {
      const float* const a = p.a + p.row_offsets[row] + p.run_offsets[run];
      for (int64_t first = 0; first < p.run_length; first += 64) {
        uint64_t large =
            FindLargeWords<T>(a + first, std::min<int64_t>(p.run_length - first, 64), total);
        for (; large != 0; large &= large - 1) {
          const int64_t k = first + __builtin_ctzll(large);
          Mend<T>(p, a + k, p.b + (run * p.run_length + k) * width, c);
        }
      }
    }
    if constexpr (std::is_signed_v<T>) {
      const hn::ScalableTag<int32_t> d;
      const auto surplus = hn::ShiftLeft<7>(hn::SumOfLanes(d, hn::BitCast(d, total)));
      for (int64_t i = 0; i < p.columns; i += kLanes) {
        const auto sum = hn::Sub(hn::BitCast(d, hn::LoadU(Full(), c + i)), surplus);
        hn::StoreU(hn::BitCast(Full(), sum), Full(), c + i);
      }
    }
  }
}

const IntegerGemmRoutines* Routines(DType data, bool is_small) {
#if HWY_TARGET <= HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return ByteRoutinesFor(data);
#endif
  static constexpr IntegerGemmRoutines kShorts = {kExactProducts<ShortDot>, 2};
  static constexpr IntegerGemmRoutines kUnsigned = {{kLanes, kPanelWidth, MultiplyAndMend<uint8_t>},
                                                    4};
  static constexpr IntegerGemmRoutines kSigned = {
      {kLanes, kPanelWidth, MultiplyAndMend<int8_t>}, 4, 0, 128};
  return is_small ? &kShorts : data == DType::kInt8 ? &kSigned : &kUnsigned;
}

#elif HWY_ARCH_ARM_A64

const IntegerGemmRoutines* Routines(DType data, bool /*is_small*/) {
  static constexpr IntegerGemmRoutines kShorts = {kExactProducts<ShortDot>, 2};
  static constexpr IntegerGemmRoutines kSigned = {kExactProducts<SignedByteDot>, 4};
  static constexpr IntegerGemmRoutines kMadeSigned = {kExactProducts<SignedByteDot>, 4, -128};
  static constexpr IntegerGemmRoutines kUnsigned = {kExactProducts<ByteDot>, 4};
  if (!Supports(InstructionSet::kDotProd)) return &kShorts;
  if (data == DType::kInt8) return &kSigned;
  return Supports(InstructionSet::kI8mm) ? &kUnsigned : &kMadeSigned;
}

#else

const IntegerGemmRoutines* Routines(DType data, bool /*is_small*/) { return ByteRoutinesFor(data); }

#endif

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const IntegerGemmRoutines& ChooseIntegerGemmRoutines(DType data, bool is_small) {
  return *OPREG_DISPATCH(Routines)(data, is_small);
}

}  // namespace opreg::cpu
#endif
