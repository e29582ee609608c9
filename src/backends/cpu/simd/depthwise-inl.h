// The inner loop of depthwise convolutions, of floats or of bytes.
#if defined(OPREG_BACKENDS_CPU_SIMD_DEPTHWISE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_DEPTHWISE_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_DEPTHWISE_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_DEPTHWISE_INL_H_
#endif

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

// Moves along the row with kCount vectors of channels, from `c` on. Each column of the input is
// loaded once, and added to all the windows that hold it. Window 0 is the one that began last.
// Bytes have no bias. Calls finish(offset in the output, sums) for each pixel.
template <int kKernel, int kStride, int kCount, bool kHasAllRows, typename D, typename T,
          typename Finish>
HWY_INLINE void Slide(D d, const DepthwiseRow& r, const T* const (&rows)[kKernel], int64_t c,
                      const Finish& finish) {
  constexpr int64_t kGroup = DepthwiseRow::kGroup;
  constexpr int kWindows = (kKernel + kStride - 1) / kStride;
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  const float* const weights = r.WeightsOf(c, kCount * hn::MaxLanes(D()));
  const auto row_size = static_cast<uint64_t>(r.along.in * r.channels);
  // NEON multiplies by nothing in memory, but has the registers for all taps of a small window.
  constexpr bool kHoldsTaps = HWY_ARCH_ARM_A64 && kKernel == 3 && kHasAllRows;
  [[maybe_unused]] hn::Vec<D> held[kKernel * kKernel][kCount];
  if constexpr (kHoldsTaps) {
    OPREG_UNROLL for (int i = 0; i < kKernel * kKernel * kCount; ++i) {
      held[i / kCount][i % kCount] =
          hn::LoadU(d, weights + i / kCount * kGroup + i % kCount * kLanes);
    }
  }
  hn::Vec<D> sums[kWindows][kCount];
  OPREG_UNROLL for (int i = 0; i < kWindows * kCount; ++i) sums[i / kCount][i % kCount] =
      hn::Zero(d);
  int64_t from = c - r.along.pad * r.channels;
  for (int64_t to = c - (kWindows - 1) * r.channels; to < r.along.out * r.channels;
       to += r.channels) {
    const float* const taps = Opaque(weights);
    OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
      OPREG_UNROLL for (int w = kWindows - 1; w > 0; --w) sums[w][v] = sums[w - 1][v];
      sums[0][v] = kIsFloat ? hn::LoadU(d, r.bias + c + v * kLanes) : hn::Zero(d);
    }
    OPREG_UNROLL for (int column = 0; column < kStride; ++column, from += r.channels) {
      if (static_cast<uint64_t>(from) >= row_size) continue;
      OPREG_UNROLL for (int row = 0; row < kKernel; ++row) {
        if (!kHasAllRows && row == r.rows) break;
        if constexpr (kIsFloat) {
          if (row >= kKernel - kStride) Fetch(rows[row], from + kGroup, 1);
        }
        OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
          const auto x = LoadReals(d, rows[row] + from + v * kLanes);
          OPREG_UNROLL for (int k = column; k < kKernel; k += kStride) {
            const int at = row * kKernel + k;
            const auto tap =
                kHoldsTaps ? held[at][v] : hn::LoadU(d, taps + at * kGroup + v * kLanes);
            sums[k / kStride][v] = hn::MulAdd(x, tap, sums[k / kStride][v]);
          }
        }
      }
    }
    if (to >= 0) finish(to, sums[kWindows - 1]);
  }
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_DEPTHWISE_INL_H_
