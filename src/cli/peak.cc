#include "cli/peak.h"

#include "cli/measure.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cli/peak.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

// Enough independent sums to keep every unit busy, and few enough to stay in registers.
constexpr int kSums = HWY_ARCH_X86 && kLanes < 16 ? 12 : 24;

int64_t Target() { return HWY_TARGET; }

// Returns the number of operations.
double MultiplyAndAdd(int64_t rounds) {
  const Full d;
  const auto half = hn::Set(d, 0.5F);
  hn::Vec<Full> sums[kSums];
  OPREG_UNROLL for (int i = 0; i < kSums; ++i) sums[i] = hn::Iota(d, static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
    OPREG_UNROLL for (auto& sum : sums) {
      // NEON's result replaces the addend. Without FMA, a constant product would leave the loop.
      sum = HWY_ARCH_ARM_A64 ? hn::MulAdd(half, half, sum) : hn::MulAdd(sum, half, half);
    }
  }
  auto total = hn::Zero(d);
  OPREG_UNROLL for (const auto& sum : sums) total = hn::Add(total, sum);
  [[maybe_unused]] const volatile float used = hn::GetLane(hn::SumOfLanes(d, total));
  return 2.0 * kSums * kLanes * static_cast<double>(rounds);
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Target);
HWY_EXPORT(MultiplyAndAdd);

}  // namespace opreg::cpu

namespace opreg::cli {

Peak MeasurePeak(int threads, const Progress& progress) {
  using namespace cpu;                 // Highway's macros need it.
  constexpr int64_t kRounds = 20'000;  // Some 100 microseconds, so that few calls are interrupted.

  const auto routine = &OPREG_DISPATCH(MultiplyAndAdd);
  const std::vector<std::function<void()>> callers(threads, [=] { routine(kRounds); });
  const Timing timing = Measure(callers, {.seconds = 0.2}, progress);
  const int64_t target = OPREG_DISPATCH(Target)();
  const char* name = target == HWY_AVX3 ? "AVX-512" : hwy::TargetName(target);
  return {HWY_ARCH_ARM_A64 ? "NEON" : name, threads * routine(kRounds) / timing.median_seconds};
}

}  // namespace opreg::cli
#endif
