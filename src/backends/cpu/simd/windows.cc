// Depthwise convolution and pooling, a row of the output at a time.
#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/any_window-inl.h"
#include "backends/cpu/simd/depthwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGroup = DepthwiseRow::kGroup;

// Adds the residual to some neighbouring vectors of the output, activates and stores them.
template <typename D, size_t kCount>
HWY_INLINE void Finish(D d, const DepthwiseRow& r, const VectorActivation& activation, int64_t at,
                       hn::Vec<D> (&sums)[kCount]) {
  if (r.residual != nullptr) {
    OPREG_UNROLL for (size_t v = 0; v < kCount; ++v) {
      sums[v] = hn::Add(sums[v], hn::LoadU(d, r.residual + at + v * kLanes));
    }
  }
  activation(d, sums);
  OPREG_UNROLL for (size_t v = 0; v < kCount; ++v)
      hn::StoreU(sums[v], d, r.output + at + v * kLanes);
}

// A plain row has no padding above or below, no residual and no more than bounds for an activation.
// Not asking about those at each pixel saves a fifth of the time.
template <int kKernel, int kStride, int kCount, bool kIsPlain, typename D>
HWY_INLINE void SlideFloats(D d, const DepthwiseRow& r, const float* const (&rows)[kKernel],
                            const VectorActivation& activation, int64_t c) {
  const auto finish = [&](int64_t to, hn::Vec<D>(&sums)[kCount]) __attribute__((always_inline))
  HWY_ATTR {
    if constexpr (kIsPlain) {
      OPREG_UNROLL for (int v = 0; v < kCount; ++v) {
        const auto y = AtLeast(sums[v], hn::Set(d, r.activation.low));
        hn::StoreU(AtMost(y, hn::Set(d, r.activation.high)), d, r.output + to + v * kLanes);
      }
    } else {
      Finish(d, r, activation, to, sums);
    }
  };
  Slide<kKernel, kStride, kCount, kIsPlain>(d, r, rows, c, finish);
}

template <int kKernel, int kStride>
HWY_NOINLINE void ConvolveKnownRow(const DepthwiseRow r) {  // A copy, which no store can alias.
  constexpr int kCount = kLanes >= kGroup ? 1 : 2;
  const VectorActivation activation(r.activation);
  const float* rows[kKernel] = {};
  for (int64_t row = 0; row < r.rows; ++row) rows[row] = r.Input(row);
  const int64_t wide = r.channels - r.channels % (kCount * kLanes);
  int64_t done = 0;
  if (kKernel == 3 && r.rows == kKernel && r.residual == nullptr && r.activation.slope == 1 &&
      !r.activation.is_hard_swish) {
    for (; done < wide; done += kCount * kLanes) {
      SlideFloats<kKernel, kStride, kCount, true>(Full(), r, rows, activation, done);
    }
  }
  for (; done < wide; done += kCount * kLanes) {
    SlideFloats<kKernel, kStride, kCount, false>(Full(), r, rows, activation, done);
  }
  // A residual may be in the output's place, and then a channel cannot be computed twice.
  ForEachVectorFrom(wide, r.channels, r.residual == nullptr, [&](auto d, int64_t c) HWY_ATTR {
    SlideFloats<kKernel, kStride, 1, false>(d, r, rows, activation, c);
  });
}

HWY_NOINLINE void ConvolveAnyRow(const DepthwiseRow r) {
  constexpr int kCount = 2;
  const VectorActivation activation(r.activation);
  const auto finish = [&](auto d, int64_t at, auto& sums) __attribute__((always_inline)) HWY_ATTR {
    Finish(d, r, activation, at, sums);
  };
  const int64_t wide = r.channels - r.channels % (kCount * kLanes);
  for (int64_t c = 0; c < wide; c += kCount * kLanes)
    ConvolveChannels<kCount>(Full(), r, finish, c);
  ForEachVectorFrom(wide, r.channels, r.residual == nullptr,
                    [&](auto d, int64_t c) HWY_ATTR { ConvolveChannels<1>(d, r, finish, c); });
}

void Depthwise(const DepthwiseRow& r) {
  const auto is = [&](int kernel, int stride) {
    return r.along.kernel == kernel && r.along.stride == stride && r.along.dilate == 1 &&
           r.rows <= kernel;
  };
  if (is(3, 1)) return ConvolveKnownRow<3, 1>(r);
  if (is(3, 2)) return ConvolveKnownRow<3, 2>(r);
  if (is(5, 1)) return ConvolveKnownRow<5, 1>(r);
  if (is(5, 2)) return ConvolveKnownRow<5, 2>(r);
  if (is(7, 1)) return ConvolveKnownRow<7, 1>(r);
  if (is(7, 2)) return ConvolveKnownRow<7, 2>(r);
  ConvolveAnyRow(r);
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
    ForEachVectorFrom(wide, r.channels, true, [&](auto d, int64_t c) HWY_ATTR {
      ReduceWindow<1, kIsMax>(d, r, begin * r.channels + c, columns, factor, output + c);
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
const WindowRoutines& ChooseWindowRoutines() { return *OPREG_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
