// Depthwise convolution and pooling, a row of the output at a time.
#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

// Neighbouring pixels that are summed at once. Seven hide the latency of the multiply-adds, leave
// registers for five taps, and divide the widths that a 224-pixel image goes through.
constexpr int kPixels = 7;

// Adds one row of the window to the sums. With the kernel and stride known, each input vector is
// loaded once and serves every pixel whose window holds it. `inside` is the range of columns,
// counted from `input`, that are not padding.
template <int kKernel, int kStride, typename D>
HWY_INLINE void AddKnownRow(D d, const float* input, const float* weights, int64_t channels,
                            int64_t first, ops::Span inside, hn::Vec<D> (&sums)[kPixels]) {
  hn::Vec<D> taps[kKernel];
  OPREG_UNROLL for (int k = 0; k < kKernel; ++k) taps[k] = hn::LoadU(d, weights + k * channels);
  int64_t at = first * channels;
  OPREG_UNROLL for (int column = 0; column < (kPixels - 1) * kStride + kKernel; ++column) {
    if (column >= inside.end) break;
    if (column >= kKernel - 1 || column >= inside.begin) {
      const auto x = hn::LoadU(d, input + at);
      OPREG_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
        const int k = column - pixel * kStride;
        if (k >= 0 && k < kKernel) sums[pixel] = hn::MulAdd(x, taps[k], sums[pixel]);
      }
    }
    at += channels;
  }
}

template <typename D>
HWY_INLINE void AddAnyRow(D d, const float* input, const float* weights, int64_t channels,
                          int64_t first, const ops::Slide& along, hn::Vec<D> (&sums)[kPixels]) {
  for (int64_t k = 0; k < along.kernel; ++k) {
    const auto tap = hn::LoadU(d, weights + k * channels);
    OPREG_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
      const int64_t column = first + pixel * along.stride + k * along.dilate;
      if (column < 0 || column >= along.in) continue;
      sums[pixel] = hn::MulAdd(hn::LoadU(d, input + column * channels), tap, sums[pixel]);
    }
  }
}

// A kKernel of 0 is for any window.
template <int kKernel, int kStride>
HWY_NOINLINE void ConvolveRow(const DepthwiseRow r) {  // A copy, which no store can alias.
  for (int64_t x = 0; x < r.along.out; x += kPixels) {
    const int64_t first = r.along.Start(x);
    const int64_t pixels = r.along.out - x;
    ForEachVector(r.channels, [&](auto d, int64_t c) HWY_ATTR {
      hn::Vec<decltype(d)> sums[kPixels];
      // Going through the channels of several pixels is a pattern that the hardware's prefetcher
      // misses. So each step fetches its share of the next pixels, in the rows that are new.
      for (int64_t row = std::max<int64_t>(r.rows - kStride, 0); row < r.rows; ++row) {
        const int64_t next = (first + kPixels * kStride + kKernel - kStride) * r.channels;
        Fetch(r.Input(row), next + c * kPixels * kStride, kLanes * kPixels * kStride);
      }
      Fetch(r.output, (x + kPixels) * r.channels + c * kPixels, kLanes * kPixels);
      OPREG_UNROLL for (int i = 0; i < kPixels; ++i) sums[i] = hn::LoadU(d, r.bias + c);
      for (int64_t row = 0; row < r.rows; ++row) {
        const float* input = r.Input(row) + c;
        const float* weights = r.weights + row * r.along.kernel * r.channels + c;
        if constexpr (kKernel > 0 && hn::MaxLanes(decltype(d)()) > 1) {
          AddKnownRow<kKernel, kStride>(d, input, weights, r.channels, first,
                                        {-first, r.along.in - first}, sums);
        } else {
          AddAnyRow(d, input, weights, r.channels, first, r.along, sums);
        }
      }
      const int64_t at = x * r.channels + c;
      if (r.residual != nullptr) {
        OPREG_UNROLL for (int i = 0; i < kPixels; ++i) {
          if (i < pixels)
            sums[i] = hn::Add(sums[i], hn::LoadU(d, r.residual + at + i * r.channels));
        }
      }
      ClampAll(d, r.clamp, sums);
      OPREG_UNROLL for (int i = 0; i < kPixels; ++i) {
        if (i < pixels) hn::StoreU(sums[i], d, r.output + at + i * r.channels);
      }
    });
  }
}

void Depthwise(const DepthwiseRow& r) {
  const auto is = [&](int kernel, int stride) {
    return r.along.kernel == kernel && r.along.stride == stride && r.along.dilate == 1 &&
           r.along.pad < kernel;
  };
  if (is(3, 1)) return ConvolveRow<3, 1>(r);
  if (is(3, 2)) return ConvolveRow<3, 2>(r);
  if (is(5, 1)) return ConvolveRow<5, 1>(r);
  if (is(5, 2)) return ConvolveRow<5, 2>(r);
  ConvolveRow<0, 0>(r);
}

// Reduces kCount neighbouring vectors of one window, which has `columns` columns from `input` on.
template <int kCount, bool kIsMax, typename D>
HWY_INLINE void ReduceWindow(D d, const WindowRow& r, int64_t first, int64_t columns, float factor,
                             float* output) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  hn::Vec<D> results[kCount];
  OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
    results[i] = hn::Set(d, kIsMax ? std::numeric_limits<float>::lowest() : 0);
  }
  for (int64_t row = 0; row < r.rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const float* pixel = r.Input(row) + (first + column * r.channels);
      OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
        const auto x = hn::LoadU(d, pixel + i * kWidth);
        results[i] = kIsMax ? AtLeast(results[i], x) : hn::Add(results[i], x);
      }
    }
  }
  OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
    hn::StoreU(kIsMax ? results[i] : hn::Mul(results[i], hn::Set(d, factor)), d,
               output + i * kWidth);
  }
}

template <bool kIsMax>
HWY_NOINLINE void PoolRow(const WindowRow r, float row_factor, const float* column_factors) {
  constexpr int kVectors = 4;
  const int64_t wide = r.channels - r.channels % (kVectors * kLanes);
  for (int64_t x = 0; x < r.along.out; ++x) {
    const int64_t begin = std::clamp<int64_t>(r.along.Start(x), 0, r.along.in);
    const int64_t columns = std::min(r.along.Start(x) + r.along.kernel, r.along.in) - begin;
    const float factor = kIsMax ? 1 : row_factor * column_factors[x];
    float* output = r.output + x * r.channels;
    for (int64_t c = 0; c < wide; c += kVectors * kLanes) {
      ReduceWindow<kVectors, kIsMax>(Full(), r, begin * r.channels + c, columns, factor,
                                     output + c);
    }
    ForEachVector(r.channels - wide, [&](auto d, int64_t c) HWY_ATTR {
      ReduceWindow<1, kIsMax>(d, r, begin * r.channels + wide + c, columns, factor,
                              output + wide + c);
    });
  }
}

void Max(const WindowRow& r) { PoolRow<true>(r, 1, nullptr); }

void Sum(const WindowRow& r, float row_factor, const float* column_factors) {
  PoolRow<false>(r, row_factor, column_factors);
}

const WindowRoutines* Routines() {
  static constexpr WindowRoutines kRoutines = {Depthwise, Max, Sum};
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const WindowRoutines& ChooseWindowRoutines() { return *HWY_DYNAMIC_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
