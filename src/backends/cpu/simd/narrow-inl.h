// The micro-kernel for groups with one vector of filters. As a matrix product they would take a
// load for each multiply-add. Here an input is loaded once for the three windows that hold it.
#if defined(OPREG_BACKENDS_CPU_SIMD_NARROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_NARROW_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_NARROW_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_NARROW_INL_H_
#endif

#include <algorithm>

#include "backends/cpu/simd/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

#if HWY_ARCH_ARM_A64
// Takes a vector of channels from each pixel, word by word.
template <typename Dot, int kWord = 0, size_t kInputs, size_t kPixels>
HWY_INLINE void AddChannels(const Words (&x)[kInputs], const float* w, int64_t tap_stride,
                            Words (&sums)[kPixels]) {
  OPREG_UNROLL for (int tap = 0; tap < NarrowRow::kKernel; ++tap) {
    const Words weights = LoadWeights<Dot>(w + tap * tap_stride + kWord * kLanes);
    OPREG_UNROLL for (size_t i = 0; i < kPixels; ++i) {
      Dot::template Add<kWord>(x[i + tap], weights, sums[i]);
    }
  }
  if constexpr (kWord + 1 < kLanes) AddChannels<Dot, kWord + 1>(x, w, tap_stride, sums);
}
#endif

template <typename Dot>
HWY_NOINLINE void ConvolveGroup(const NarrowRow& r, const VectorActivation& activation,
                                int64_t group, int64_t first) {
  constexpr int kKernel = NarrowRow::kKernel;
  constexpr int kPixels = NarrowRow::kFewestPixels;
  const Full d;
  const int64_t pixel_stride = r.groups * r.channels;
  const int64_t tap_stride = r.channels * kLanes;
  const float* input = r.input + first * pixel_stride + group * r.channels;
  hn::Vec<Full> sums[kPixels];
  OPREG_UNROLL for (auto& sum : sums) sum = hn::LoadU(d, r.bias + group * r.bias_stride);
  for (int64_t row = 0; row < r.rows; ++row, input += r.row_stride) {
    const float* w = r.weights + group * r.group_stride + row * kKernel * tap_stride;
    const float* x = input;
#if HWY_ARCH_ARM_A64
    for (; input + r.channels - x >= kLanes; x += kLanes, w += kLanes * kLanes) {
      Words pixels[kPixels + kKernel - 1];
      OPREG_UNROLL for (int i = 0; i < kPixels + kKernel - 1; ++i) {
        pixels[i] = hn::LoadU(d, x + i * pixel_stride);
      }
      AddChannels<Dot>(pixels, w, tap_stride, sums);
    }
#endif
    for (; x != input + r.channels; ++x, w += kLanes) {
      static_assert(kKernel == 3);
      const auto left_tap = LoadWeights<Dot>(w);
      const auto middle_tap = LoadWeights<Dot>(w + tap_stride);
      const auto right_tap = LoadWeights<Dot>(w + 2 * tap_stride);
      const float* pixel = x + pixel_stride;
      auto left = BroadcastWord<float>(x);
      auto middle = BroadcastWord<float>(pixel);
      OPREG_UNROLL for (auto& sum : sums) {
        pixel = Opaque(pixel + pixel_stride);
        const auto right = BroadcastWord<float>(pixel);
        Dot::Add(left, left_tap, sum);
        Dot::Add(middle, middle_tap, sum);
        Dot::Add(right, right_tap, sum);
        left = middle;
        middle = right;
      }
    }
  }
  if constexpr (Dot::kSumsFloats) activation(d, sums);
  OPREG_UNROLL for (int i = 0; i < kPixels; ++i) {
    hn::StoreU(sums[i], d, r.output + (first + i) * r.pitch + group * kLanes);
  }
}

template <typename Dot>
void ConvolveNarrow(const NarrowRow& r) {
  const VectorActivation activation(r.activation);
  for (int64_t x = 0; x < r.pixels; x += NarrowRow::kFewestPixels) {
    const int64_t first = std::min(x, r.pixels - NarrowRow::kFewestPixels);
    for (int64_t group = 0; group < r.groups; ++group) {
      ConvolveGroup<Dot>(r, activation, group, first);
    }
  }
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_NARROW_INL_H_
