// The inner loop of depthwise convolutions whose windows have any size, stride and dilation.
#if defined(OPREG_BACKENDS_CPU_SIMD_ANY_WINDOW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_ANY_WINDOW_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_ANY_WINDOW_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_ANY_WINDOW_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

// Neighbouring pixels share the load of each weight.
template <int kPixels, int kCount, typename D, typename Finish>
HWY_INLINE void ConvolvePixels(D d, const DepthwiseRow& r, const Finish& finish, int64_t x,
                               int64_t c) {
  hn::Vec<D> sums[kPixels][kCount];
  const float* weights[kCount];
  OPREG_UNROLL for (int64_t v = 0, channel = c; v < kCount; ++v, channel += kLanes) {
    OPREG_UNROLL for (auto& pixel : sums) pixel[v] = hn::LoadU(d, r.bias + channel);
    weights[v] = r.WeightsOf(channel, hn::MaxLanes(D()));
  }
  const ops::Span first = r.along.Taps(x);
  const ops::Span last = r.along.Taps(x + kPixels - 1);
  const int64_t step = r.along.stride * r.channels;
  const auto row_size = static_cast<uint64_t>(r.along.in * r.channels);
  for (int64_t row = 0; row < r.rows; ++row) {
    const float* const input = r.Input(row) + c;
    int64_t k = last.begin;
    // Near the ends of the row, a tap falls on the input for only some of the pixels.
    const auto add_until = [&](int64_t end, auto may_miss) __attribute__((always_inline)) HWY_ATTR {
      for (; k < end; ++k) {
        hn::Vec<D> taps[kCount];
        OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
          taps[v] = hn::LoadU(d, weights[v] + (row * r.along.kernel + k) * DepthwiseRow::kGroup);
        }
        int64_t at = (r.along.Start(x) + k * r.along.dilate) * r.channels;
        OPREG_UNROLL for (int i = 0; i < kPixels; ++i, at += step) {
          if (may_miss && static_cast<uint64_t>(at) >= row_size) continue;
          OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
            sums[i][v] = hn::MulAdd(hn::LoadU(d, input + at + v * kLanes), taps[v], sums[i][v]);
          }
        }
      }
    };
    if constexpr (kPixels > 1) add_until(std::min(first.begin, first.end), std::true_type());
    add_until(last.end, std::false_type());
    if constexpr (kPixels > 1) add_until(first.end, std::true_type());
  }
  OPREG_UNROLL for (int i = 0; i < kPixels; ++i) { finish(d, (x + i) * r.channels + c, sums[i]); }
}

// Moves along the row with kCount vectors of channels, from `c` on. Calls finish(d, offset in the
// output, sums) for each pixel.
template <int kCount, typename D, typename Finish>
HWY_INLINE void ConvolveChannels(D d, const DepthwiseRow& r, const Finish& finish, int64_t c) {
  int64_t x = 0;
  if constexpr (hn::MaxLanes(D()) == kLanes) {
    for (; x + 6 <= r.along.out; x += 6) ConvolvePixels<6, kCount>(d, r, finish, x, c);
  }
  for (; x + 2 <= r.along.out; x += 2) ConvolvePixels<2, kCount>(d, r, finish, x, c);
  if (x < r.along.out) ConvolvePixels<1, kCount>(d, r, finish, x, c);
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_ANY_WINDOW_INL_H_
