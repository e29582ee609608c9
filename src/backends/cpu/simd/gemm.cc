// Products of floats: float32 or bfloat16 with float32 sums, and float64.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/narrow-inl.h"
#include "backends/cpu/simd/sparse-inl.h"
#include "backends/cpu/simd/tiles-inl.h"
#include "base/elements.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

const GemmRoutines* Routines() {
  static constexpr GemmRoutines kRoutines = {
      kLanes,        kPanelWidth, Multiply<FloatDot>, ConvolveNarrow<FloatDot>,
      kFewestPanels, IsSparse,    MultiplySparse};
  return &kRoutines;
}

const GemmRoutines* DoubleRoutines() {
#if HWY_TARGET == HWY_SCALAR
  return nullptr;
#else
  static constexpr GemmRoutines kRoutines = {kLanes, kPanelWidth, Multiply<DoubleDot>};
  return &kRoutines;
#endif
}

// The targets without vectors emulate the instructions, for the sake of tests.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 || HWY_TARGET == HWY_SCALAR || \
    HWY_TARGET == HWY_EMU128

void RoundToBfloat16(const float* x, int64_t count, float* words) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const auto round = [](Words first, Words second) HWY_ATTR {
    Words rounded;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded.raw) : "v"(first.raw), "v"(second.raw));
    return rounded;
  };
  const Full d;
  for (; count >= 2 * kLanes; count -= 2 * kLanes, x += 2 * kLanes, words += kLanes) {
    hn::StoreU(round(hn::LoadU(d, x), hn::LoadU(d, x + kLanes)), d, words);
  }
  if (count == 0) return;
  const Words first = hn::MaskedLoad(hn::FirstN(d, count), d, x);
  const Words second =
      count > kLanes ? hn::MaskedLoad(hn::FirstN(d, count - kLanes), d, x + kLanes) : hn::Zero(d);
  hn::BlendedStore(round(first, second), hn::FirstN(d, (count + 1) / 2), d, words);
#else
  int64_t i = 0;
#if HWY_ARCH_ARM_A64
  for (; i + kLanes <= count; i += kLanes) {
    float32x2_t rounded;
    asm(OPREG_NEWER_ARM "bfcvtn %0.4h, %1.4s" : "=w"(rounded) : "w"(vld1q_f32(x + i)));
    vst1_f32(words + i / 2, rounded);
  }
#endif
  for (; i < count; i += 2) {
    const Bfloat16 pair[] = {Bfloat16::Nearest(x[i]),
                             Bfloat16::Nearest(i + 1 < count ? x[i + 1] : 0)};
    words[i / 2] = std::bit_cast<float>(pair);
  }
#endif
}

const GemmRoutines* Bfloat16Routines() {
  static constexpr GemmRoutines kRoutines = {.lanes = kLanes,
                                             .panel_width = kPanelWidth,
                                             .multiply = Multiply<Bfloat16Dot>,
                                             .round = RoundToBfloat16};
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (!__builtin_cpu_supports("avx512bf16")) return nullptr;
#elif HWY_ARCH_ARM_A64
  if (!Supports(InstructionSet::kI8mm)) return nullptr;
#endif
  return &kRoutines;
}

#else

const GemmRoutines* Bfloat16Routines() { return nullptr; }

#endif

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const GemmRoutines& ChooseGemmRoutines() { return *OPREG_DISPATCH(Routines)(); }

HWY_EXPORT(DoubleRoutines);
const GemmRoutines* ChooseDoubleGemmRoutines() { return OPREG_DISPATCH(DoubleRoutines)(); }

HWY_EXPORT(Bfloat16Routines);
const GemmRoutines* ChooseBfloat16GemmRoutines() { return OPREG_DISPATCH(Bfloat16Routines)(); }

}  // namespace opreg::cpu
#endif
