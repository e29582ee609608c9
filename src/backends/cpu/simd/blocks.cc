// Copying and transposing blocks of matrices.
#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/blocks.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

void Copy(const Block& block) {
  const Block m = block;  // A copy, which no store can alias.
  if (m.columns == 1) return CopyNarrow(m);
  for (int64_t r = 0; r < m.rows; ++r) {
    CopyNarrow({1, m.columns, m.from + r * m.from_stride, 0, m.to + r * m.to_stride, 0});
  }
}

void ScaleShift(const Block& block, const float* scale, const float* shift, const float* addend,
                FusedActivation fused) {
  constexpr int kVectors = 4;
  const VectorActivation activation(fused);
  const Block m = block;
  const int64_t wide = m.columns - m.columns % (kVectors * kLanes);
  for (int64_t r = 0; r < m.rows; ++r) {
    const auto run = [&]<int kCount>(auto d, int64_t first) HWY_ATTR {
      hn::Vec<decltype(d)> y[kCount];
      OPREG_UNROLL for (int64_t i = 0, c = first; i < kCount; ++i, c += kLanes) {
        y[i] = hn::MulAdd(hn::LoadU(d, m.from + r * m.from_stride + c), hn::LoadU(d, scale + c),
                          hn::LoadU(d, shift + c));
        if (addend != nullptr) y[i] = hn::Add(y[i], hn::LoadU(d, addend + r * m.to_stride + c));
      }
      activation(d, y);
      OPREG_UNROLL for (int i = 0; i < kCount; ++i) {
        hn::StoreU(y[i], d, m.to + r * m.to_stride + first + i * kLanes);
      }
    };
    for (int64_t c = 0; c < wide; c += kVectors * kLanes)
      run.template operator()<kVectors>(Full(), c);
    ForEachVector(m.columns - wide,
                  [&](auto d, int64_t c) HWY_ATTR { run.template operator()<1>(d, wide + c); });
  }
}

#if HWY_TARGET != HWY_SCALAR

// Four floats for each 128 bits of a vector, from places that lie `stride` apart.
template <typename D>
HWY_INLINE hn::Vec<D> LoadQuads(D d, const float* from, [[maybe_unused]] int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadQuads(half, from + hn::MaxLanes(half) / 4 * stride, stride),
                       LoadQuads(half, from, stride));
  }
}

// Turns four columns of as many rows as a vector has lanes. Whole vectors are stored, since cache
// lines that lie a multiple of a page apart would displace each other between their parts.
template <bool kScales, typename D>
HWY_INLINE void TransposeStrip(D d, const Block& m, int64_t r, int64_t c, const float* scale) {
  hn::Vec<D> x[4];
  OPREG_UNROLL for (int i = 0; i < 4; ++i) {
    x[i] = LoadQuads(d, m.from + (r + i) * m.from_stride + c, 4 * m.from_stride);
  }
  const auto store = [&](int i, auto y) HWY_ATTR {
    if (kScales) y = hn::Mul(y, hn::LoadU(d, scale + r));
    hn::StoreU(y, d, m.to + (c + i) * m.to_stride + r);
  };
  const auto even = hn::InterleaveLower(d, x[0], x[2]);
  const auto odd = hn::InterleaveLower(d, x[1], x[3]);
  store(0, hn::InterleaveLower(d, even, odd));
  store(1, hn::InterleaveUpper(d, even, odd));
  const auto upper_even = hn::InterleaveUpper(d, x[0], x[2]);
  const auto upper_odd = hn::InterleaveUpper(d, x[1], x[3]);
  store(2, hn::InterleaveLower(d, upper_even, upper_odd));
  store(3, hn::InterleaveUpper(d, upper_even, upper_odd));
}

#endif

// Does the leading rows and columns that make blocks of 4 by 4, and returns the mask that rounds a
// count down to them.
template <bool kScales>
HWY_INLINE int64_t TransposeBlocks([[maybe_unused]] const Block& m,
                                   [[maybe_unused]] const float* scale) {
#if HWY_TARGET == HWY_SCALAR
  return 0;
#else
  // Rows that lie far apart are taken a few at a time and for long, so that prefetchers follow
  // them. The bands are high enough that whole cache lines are written.
  const int64_t height = m.to_stride > m.from_stride && m.to_stride >= 256 ? 128 : 16;
  for (int64_t band = 0; band + 4 <= m.rows; band += height) {
    const int64_t end = std::min(band + height, m.rows);
    for (int64_t c = 0; c + 4 <= m.columns; c += 4) {
      int64_t r = band;
      for (; r + kLanes <= end; r += kLanes) TransposeStrip<kScales>(Full(), m, r, c, scale);
      for (; r + 4 <= end; r += 4)
        TransposeStrip<kScales>(hn::CappedTag<float, 4>(), m, r, c, scale);
    }
  }
  return -4;
#endif
}

// Between two or three planes, as of points or of a colour picture, and their dense pixels.
template <int kPlanes>
HWY_INLINE bool TransposePlanes(const Block& m) {
  if (m.rows == kPlanes && m.to_stride == kPlanes) {
    ForEachVector(m.columns, [&](auto d, int64_t c) HWY_ATTR {
      const auto plane = [&](int i)
                             HWY_ATTR { return hn::LoadU(d, m.from + i * m.from_stride + c); };
      if constexpr (kPlanes == 2) hn::StoreInterleaved2(plane(0), plane(1), d, m.to + 2 * c);
      if constexpr (kPlanes == 3)
        hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, m.to + 3 * c);
    });
    return true;
  }
  if (m.columns != kPlanes || m.from_stride != kPlanes) return false;
  ForEachVector(m.rows, [&](auto d, int64_t r) HWY_ATTR {
    hn::Vec<decltype(d)> x[kPlanes];
    if constexpr (kPlanes == 2) hn::LoadInterleaved2(d, m.from + 2 * r, x[0], x[1]);
    if constexpr (kPlanes == 3) hn::LoadInterleaved3(d, m.from + 3 * r, x[0], x[1], x[2]);
    OPREG_UNROLL for (int i = 0; i < kPlanes; ++i) hn::StoreU(x[i], d, m.to + i * m.to_stride + r);
  });
  return true;
}

void Transpose(const Block& block, const float* scale) {
  const Block m = block;
  if (scale == nullptr && (TransposePlanes<2>(m) || TransposePlanes<3>(m))) return;
  const int64_t done =
      scale == nullptr ? TransposeBlocks<false>(m, scale) : TransposeBlocks<true>(m, scale);
  const auto move = [&](int64_t r, int64_t c) {
    const float x = m.from[r * m.from_stride + c];
    m.to[c * m.to_stride + r] = scale == nullptr ? x : x * scale[r];
  };
  // What is left is a few columns and a few rows. Each is a long loop.
  for (int64_t c = m.columns & done; c < m.columns; ++c) {
    for (int64_t r = 0; r < (m.rows & done); ++r) move(r, c);
  }
  for (int64_t r = m.rows & done; r < m.rows; ++r) {
    for (int64_t c = 0; c < m.columns; ++c) move(r, c);
  }
}

bool IsFinite(const Block& block) {
  constexpr int kVectors = 4;
  const Full d;
  const Block m = block.from_stride == block.columns
                      ? Block{1, block.rows * block.columns, block.from, 0, nullptr, 0}
                      : block;
  const int64_t wide = m.columns - m.columns % (kVectors * kLanes);
  // x - x is 0, or else NaN.
  hn::Vec<Full> sums[kVectors];
  OPREG_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
  float rest = 0;
  for (int64_t r = 0; r < m.rows; ++r) {
    const float* row = m.from + r * m.from_stride;
    for (int64_t c = 0; c < wide; c += kVectors * kLanes) {
      OPREG_UNROLL for (int i = 0; i < kVectors; ++i) {
        const auto x = hn::LoadU(d, row + c + i * kLanes);
        sums[i] = hn::Add(sums[i], hn::Sub(x, x));
      }
    }
    ForEachVectorFrom(wide, m.columns, true, [&](auto tag, int64_t c) HWY_ATTR {
      const auto x = hn::LoadU(tag, row + c);
      rest += hn::GetLane(hn::SumOfLanes(tag, hn::Sub(x, x)));
    });
  }
  OPREG_UNROLL for (const auto& sum : sums) rest += hn::GetLane(hn::SumOfLanes(d, sum));
  return rest == 0;
}

const BlockRoutines* Routines() {
  static constexpr BlockRoutines kRoutines = {Copy, ScaleShift, Transpose, IsFinite};
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const BlockRoutines& ChooseBlockRoutines() { return *OPREG_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
