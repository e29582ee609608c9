// The transforms of Winograd's minimal filtering (Lavin and Gray, "Fast algorithms for
// convolutional neural networks", 2015). Four positions stand for the points 0, 1, -1 and infinity,
// and six for 2 and -2 as well. Each 2-D transform is the 1-D one down the columns and then along
// the rows.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

template <typename D, typename V = hn::Vec<D>>
HWY_INLINE V Plus(D d, V sum, float factor, V x) {
  return hn::MulAdd(hn::Set(d, factor), x, sum);
}

// G g: the taps as a polynomial, at each point.
template <typename D, typename V, size_t kTaps, size_t kSize>
HWY_INLINE void FilterLine(D d, const V (&g)[kTaps], V (&u)[kSize]) {
  static_assert(kTaps <= 5);
  const auto at_both_signs = [&](float point, float factor, V* pair) HWY_ATTR {
    const float square = point * point;
    V even = hn::Mul(hn::Set(d, factor), g[0]);
    V odd = g[1];
    if constexpr (kTaps > 2) even = Plus(d, even, factor * square, g[2]);
    if constexpr (kTaps > 3) odd = Plus(d, odd, square, g[3]);
    if constexpr (kTaps > 4) even = Plus(d, even, factor * square * square, g[4]);
    pair[0] = hn::MulAdd(hn::Set(d, factor * point), odd, even);
    pair[1] = hn::NegMulAdd(hn::Set(d, factor * point), odd, even);
  };
  u[0] = kSize == 4 ? g[0] : hn::Mul(hn::Set(d, 0.25F), g[0]);
  at_both_signs(1, kSize == 4 ? 0.5F : -1.0F / 6, u + 1);
  if constexpr (kSize == 6) at_both_signs(2, 1.0F / 24, u + 3);
  u[kSize - 1] = g[kTaps - 1];
}

// B' x: pixels to as many positions.
template <typename D, typename V, size_t kSize>
HWY_INLINE void InputLine(D d, const V (&x)[kSize], V (&v)[kSize]) {
  if constexpr (kSize == 4) {
    v[0] = hn::Sub(x[0], x[2]);
    v[1] = hn::Add(x[1], x[2]);
    v[2] = hn::Sub(x[2], x[1]);
    v[3] = hn::Sub(x[3], x[1]);
  } else {
    const V even_at_1 = Plus(d, x[4], -4, x[2]);
    const V odd_at_1 = Plus(d, x[3], -4, x[1]);
    const V even_at_2 = hn::Sub(x[4], x[2]);
    const V odd_at_2 = hn::Sub(x[3], x[1]);
    v[0] = Plus(d, even_at_2, 4, hn::Sub(x[0], x[2]));
    v[1] = hn::Add(even_at_1, odd_at_1);
    v[2] = hn::Sub(even_at_1, odd_at_1);
    v[3] = Plus(d, even_at_2, 2, odd_at_2);
    v[4] = Plus(d, even_at_2, -2, odd_at_2);
    v[5] = Plus(d, hn::Sub(x[5], x[3]), -4, odd_at_2);
  }
}

// A' m: pixel i is the sum of the positions times their points to the power of i.
template <typename D, typename V, size_t kSize, size_t kTile>
HWY_INLINE void OutputLine(D d, const V (&m)[kSize], V (&y)[kTile]) {
  const V at_1[] = {hn::Add(m[1], m[2]), hn::Sub(m[1], m[2])};  // For even and for odd powers.
  OPREG_UNROLL for (size_t i = 0; i < kTile; ++i) y[i] = at_1[i % 2];
  y[0] = hn::Add(y[0], m[0]);
  y[kTile - 1] = hn::Add(y[kTile - 1], m[kSize - 1]);
  if constexpr (kSize == 6) {
    const V at_2[] = {hn::Add(m[3], m[4]), hn::Sub(m[3], m[4])};
    y[0] = hn::Add(y[0], at_2[0]);
    OPREG_UNROLL for (size_t i = 1; i < kTile; ++i) y[i] = Plus(d, y[i], 1 << i, at_2[i % 2]);
  }
}

// Takes a square of kIn by kIn vectors from load(row, column), and gives each row of the
// transformed square to take(row, vectors).
template <int kIn, int kOut, typename D, typename Load, typename Line, typename Take>
HWY_INLINE void Transform(D /*d*/, const Load& load, const Line& line, const Take& take) {
  hn::Vec<D> half[kOut][kIn];
  hn::Vec<D> in[kIn];
  hn::Vec<D> out[kOut];
  OPREG_UNROLL for (int column = 0; column < kIn; ++column) {
    OPREG_UNROLL for (int row = 0; row < kIn; ++row) in[row] = load(row, column);
    line(in, out);
    OPREG_UNROLL for (int row = 0; row < kOut; ++row) half[row][column] = out[row];
  }
  for (int row = 0; row < kOut; ++row) {
    line(half[row], out);
    take(row, out);
  }
}

template <typename D, size_t kSize>
HWY_INLINE void StoreRow(D d, const hn::Vec<D> (&row)[kSize], float* first, int64_t stride) {
  OPREG_UNROLL for (size_t i = 0; i < kSize; ++i) hn::StoreU(row[i], d, first + i * stride);
}

template <int kTaps, int kSize>
void TransformFilters(const WinogradRoutines::Filters& filters) {
  const WinogradRoutines::Filters f = filters;  // A copy, which no store can alias.
  const Full d;
  const int64_t count = f.depth * f.width;
  for (int64_t i = 0, lane = 0; i < count; i += kLanes) {
    const auto scale = hn::LoadU(d, f.scale + lane);
    lane = lane + kLanes < f.width ? lane + kLanes : 0;
    Transform<kTaps, kSize>(
        d,
        [&](int row, int column) HWY_ATTR {
          return hn::Mul(hn::LoadU(d, f.taps + (row * kTaps + column) * count + i), scale);
        },
        [&](const auto& in, auto& out) HWY_ATTR { FilterLine(d, in, out); },
        [&](int row, const auto& out)
            HWY_ATTR { StoreRow(d, out, f.positions + row * kSize * f.stride + i, f.stride); });
  }
}

template <int kSize>
void TransformInput(const float* const* pixels, int64_t channels, float* positions,
                    int64_t stride) {
  ForEachVector(channels, [=](auto d, int64_t c) HWY_ATTR {
    Transform<kSize, kSize>(
        d,
        [=](int row, int column)
            HWY_ATTR { return hn::LoadU(d, pixels[row * kSize + column] + c); },
        [=](const auto& in, auto& out) HWY_ATTR { InputLine(d, in, out); },
        [=](int row, const auto& out)
            HWY_ATTR { StoreRow(d, out, positions + row * kSize * stride + c, stride); });
  });
}

// `magnitudes` has a vector for each pixel of the tile, to which its absolute values are added.
template <typename D, size_t kTile>
HWY_INLINE void FinishRow(D d, const WinogradRoutines::Output& o,
                          const VectorActivation& activation, int64_t row, int64_t c,
                          hn::Vec<D> (&y)[kTile], float* magnitudes) {
  if (row >= o.height) return;
  const int64_t first = row * o.row_stride + c;
  magnitudes = Opaque(magnitudes + row * kTile * kLanes);
  OPREG_UNROLL for (int64_t x = 0; x < int64_t{kTile}; ++x) {
    hn::StoreU(hn::Add(hn::Abs(y[x]), hn::LoadU(d, magnitudes + x * kLanes)), d,
               magnitudes + x * kLanes);
    y[x] = hn::Add(y[x], hn::LoadU(d, o.bias + c));
  }
  if (o.residual != nullptr) {
    const float* from = Opaque(o.residual + first);
    float* saved = Opaque(o.saved_residual + row * kTile * WinogradRoutines::kMostChannels + c);
    OPREG_UNROLL for (int64_t x = 0; x < int64_t{kTile}; ++x) {
      if (x >= o.width) break;
      const auto residual = hn::LoadU(d, from + x * o.pixel_stride);
      hn::StoreU(residual, d, saved + x * WinogradRoutines::kMostChannels);
      y[x] = hn::Add(y[x], residual);
    }
  }
  activation(d, y);
  float* to = Opaque(o.pixels + first);
  OPREG_UNROLL for (int64_t x = 0; x < int64_t{kTile}; ++x) {
    if (x < o.width) hn::StoreU(y[x], d, to + x * o.pixel_stride);
  }
}

// Whether no pixel drowns in the rounding error of the others, or in that of the positions. The
// magnitude of those is the vector after the pixels'.
template <int kTile>
HWY_INLINE bool AreAlike(const float* magnitudes, const WinogradRoutines::Output& o) {
  // The least pixel is then good to about 1e-4. Photographs seldom come near it.
  constexpr float kMostContrast = 32;
  // Within a lane, for when a few large filters hide the rest. It is rarely reached by chance.
  constexpr float kMostLaneContrast = 4096;
  const Full d;
  const auto sum = [d](auto vector) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(d, vector)); };
  hn::Vec<Full> least;
  hn::Vec<Full> most;
  hn::Vec<Full> total;  // Unlike those two, it keeps a NaN.
  // Compares the pixels after `reduce`, lane by lane.
  const auto compare = [&](const auto& reduce) HWY_ATTR {
    least = hn::Set(d, std::numeric_limits<float>::infinity());
    most = total = reduce(hn::LoadU(d, magnitudes + kLanes * kTile * kTile));
    for (int64_t y = 0; y < std::min<int64_t>(o.height, kTile); ++y) {
      hn::Vec<Full> row[kTile];
      OPREG_UNROLL for (int64_t x = 0; x < kTile; ++x) {
        row[x] = reduce(hn::LoadU(d, magnitudes + (y * kTile + (x < o.width ? x : 0)) * kLanes));
        least = hn::Min(least, row[x]);
        most = hn::Max(most, row[x]);
        if (x > 0) row[0] = hn::Add(row[0], row[x]);
      }
      total = hn::Add(total, row[0]);
    }
    return sum(most) <= kMostContrast * sum(least);
  };
  // Without sums across the lanes the test is stricter, and cheaper.
  const bool passes_at_once = compare([](auto lanes) HWY_ATTR { return lanes; });
  const auto is_steep = hn::Gt(most, hn::Mul(least, hn::Set(d, kMostLaneContrast)));
  if (!std::isfinite(sum(total)) || (o.channels >= 2 * kLanes && hn::CountTrue(d, is_steep) > 0)) {
    return false;
  }
  return passes_at_once || compare([d](auto lanes) HWY_ATTR { return hn::SumOfLanes(d, lanes); });
}

template <int kSize, int kTile>
HWY_INLINE bool TransformFilterRange(const WinogradRoutines::Output& output, int64_t first,
                                     int64_t end) {
  const WinogradRoutines::Output o = output;  // A copy, which no store can alias.
  const VectorActivation activation(o.activation);
  alignas(64) float magnitudes[(kTile * kTile + 1) * kLanes];
  OPREG_UNROLL for (int i = 0; i <= kTile * kTile; ++i) {
    hn::StoreU(hn::Zero(Full()), Full(), magnitudes + i * kLanes);
  }
  ForEachVectorFrom(first, end, false, [&](auto d, int64_t c) HWY_ATTR {
    const auto load = [&](int row, int column) HWY_ATTR {
      return hn::LoadU(d, o.positions + (row * kSize + column) * o.stride + c);
    };
    // An outlier that meets only taps of 0 shows in no pixel. But unless it is in a corner, which
    // reaches one pixel alone, it shows in one of these positions.
    const auto size = [&](int row, int column) HWY_ATTR { return hn::Abs(load(row, column)); };
    const auto edges =
        hn::Max(hn::Max(size(0, 1), size(kSize - 1, 1)), hn::Max(size(1, 0), size(1, kSize - 1)));
    float* positions = magnitudes + kLanes * kTile * kTile;
    hn::StoreU(hn::Add(hn::Max(edges, size(1, 1)), hn::LoadU(d, positions)), d, positions);

    Transform<kSize, kTile>(
        d, load, [&](const auto& in, auto& out) HWY_ATTR { OutputLine(d, in, out); },
        [&](int row, auto& out) HWY_ATTR { FinishRow(d, o, activation, row, c, out, magnitudes); });
  });
  return AreAlike<kTile>(magnitudes, o);
}

// Narrow vectors take the filters in ranges, so that about as few share a lane as in wide ones.
template <int kSize, int kTile>
bool TransformOutput(const WinogradRoutines::Output& o) {
  const int64_t ranges = std::max<int64_t>(o.channels / (8 * kLanes), 1);
  bool is_good = true;
  for (int64_t i = 0; i < ranges; ++i) {
    const int64_t end = i + 1 < ranges ? (i + 1) * 8 * kLanes : o.channels;
    is_good &= TransformFilterRange<kSize, kTile>(o, i * 8 * kLanes, end);
  }
  return is_good;
}

template <size_t kIndex = 0>
const WinogradRoutines* Find(WinogradSize size) {
  if constexpr (kIndex + 1 < std::size(kWinogradSizes)) {
    if (size != kWinogradSizes[kIndex]) return Find<kIndex + 1>(size);
  }
  constexpr int kTile = kWinogradSizes[kIndex].m;
  constexpr int kTaps = kWinogradSizes[kIndex].r;
  constexpr int kSize = kTile + kTaps - 1;
  static constexpr WinogradRoutines kRoutines = {
      TransformFilters<kTaps, kSize>, TransformInput<kSize>, TransformOutput<kSize, kTile>};
  return &kRoutines;
}

const WinogradRoutines* Routines(WinogradSize size) { return Find(size); }

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const WinogradRoutines& ChooseWinogradRoutines(WinogradSize size) {
  return *OPREG_DISPATCH(Routines)(size);
}

}  // namespace opreg::cpu
#endif
