#include "backends/cpu/simd/lines.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/lines.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

// So many neighbouring vectors of one kind.
template <typename D, int kVectors>
struct Group {
  using Vector = hn::Vec<D>;
  static constexpr int kCount = kVectors;
  static constexpr int64_t kWidth = hn::MaxLanes(D());
  static constexpr D kTag{};
};

// Calls body(group, index) for groups that cover a line: those of kMost vectors, and then smaller.
template <typename T, int kMost, typename Body>
HWY_INLINE void ForEachGroup(int64_t length, const Body& body) {
  using D = hn::ScalableTag<T>;
  int64_t i = 0;
  const auto take = [&](auto group) __attribute__((always_inline)) HWY_ATTR {
    constexpr int64_t kSize = decltype(group)::kCount * decltype(group)::kWidth;
    for (; i + kSize <= length; i += kSize) body(group, i);
  };
  if constexpr (kMost > 4) take(Group<D, kMost>());
  if constexpr (kMost > 1) take(Group<D, 4>());
  take(Group<D, 1>());
  if constexpr (kLanes > 8) take(Group<hn::CappedTag<T, 32 / sizeof(T)>, 1>());
  if constexpr (kLanes > 4) take(Group<hn::CappedTag<T, 16 / sizeof(T)>, 1>());
  if constexpr (kLanes > 1) take(Group<hn::CappedTag<T, 1>, 1>());
}

// Sets each of `totals` to step(total, vector, number of the line) for one line after another.
template <typename G, typename T, typename Step>
HWY_INLINE void Fold(const Lines<T>& lines, int64_t first, typename G::Vector (&totals)[G::kCount],
                     const Step& step) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const T* x = lines.x + (lines.offsets[line] + first);
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      totals[v] = step(totals[v], hn::LoadU(G::kTag, x + v * G::kWidth), line);
    }
  }
}

template <typename T, bool kIsLargest>
void Reduce(const Lines<T>& given, T* y, int64_t length) {
  const Lines<T> lines = given;  // A copy, which no store can alias.
  ForEachGroup<T, 4>(length, [&]<typename G>(G, int64_t i) HWY_ATTR {
    typename G::Vector totals[G::kCount];
    OPREG_UNROLL for (auto& total : totals) {
      total = hn::Set(G::kTag, kIsLargest ? std::numeric_limits<T>::lowest() : 0);
    }
    Fold<G>(lines, i, totals, [](auto total, auto x, int64_t /*line*/) HWY_ATTR {
      return kIsLargest ? AtLeast(total, x) : hn::Add(total, x);
    });
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      hn::StoreU(totals[v], G::kTag, y + i + v * G::kWidth);
    }
  });
}

template <typename T>
void Combine(const Lines<T>& given, const T* weights, const T* addend, T* y, int64_t length) {
  const Lines<T> lines = given;
  ForEachGroup<T, 8>(length, [&]<typename G>(G, int64_t i) HWY_ATTR {
    typename G::Vector sums[G::kCount];
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      sums[v] =
          addend != nullptr ? hn::LoadU(G::kTag, addend + i + v * G::kWidth) : hn::Zero(G::kTag);
    }
    Fold<G>(lines, i, sums, [=](auto sum, auto x, int64_t line) HWY_ATTR {
      return hn::MulAdd(x, hn::Set(G::kTag, weights[line]), sum);
    });
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      hn::StoreU(sums[v], G::kTag, y + i + v * G::kWidth);
    }
  });
}

template <typename T>
void Normalize(const Lines<T>& given, T scale, T shift, T* base, T* y, int64_t length) {
  const Lines<T> lines = given;
  ForEachGroup<T, 4>(length, [&]<typename G>(G, int64_t i) HWY_ATTR {
    constexpr auto d = G::kTag;
    typename G::Vector sums[G::kCount];
    OPREG_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
    Fold<G>(lines, i, sums,
            [](auto sum, auto x, int64_t /*line*/) HWY_ATTR { return hn::MulAdd(x, x, sum); });
    OPREG_UNROLL for (int64_t v = 0, at = i; v < G::kCount; ++v, at += G::kWidth) {
      const auto whole = hn::MulAdd(sums[v], hn::Set(d, scale), hn::Set(d, shift));
      const auto root = hn::Sqrt(whole);
      hn::StoreU(whole, d, base + at);
      hn::StoreU(hn::Div(hn::LoadU(d, lines.x + at), hn::Mul(root, hn::Sqrt(root))), d, y + at);
    }
  });
}

// The columns are the outer loop, so that a narrow block costs no more for each element.
template <typename T, bool kIsWeighted>
HWY_INLINE void SumRowsOf(const RowSums<T>& s, int64_t begin, int64_t end) {
  ForEachGroup<T, 4>(s.columns, [&]<typename G>(G, int64_t i) HWY_ATTR {
    constexpr auto d = G::kTag;
    typename G::Vector bias[G::kCount];
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      bias[v] = s.bias != nullptr ? hn::LoadU(d, s.bias + i + v * G::kWidth) : hn::Zero(d);
    }
    for (int64_t row = begin; row < end; ++row) {
      typename G::Vector sums[G::kCount];
      OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) sums[v] = bias[v];
      for (int64_t term = 0; term < s.terms.count; ++term) {
        const T* from = s.terms.x + (s.terms.offsets[term] + row * s.term_stride + i);
        const T* weights = kIsWeighted ? s.weights.x + s.weights.offsets[term] + i : from;
        OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
          const auto x = hn::LoadU(d, from + v * G::kWidth);
          sums[v] = kIsWeighted ? hn::MulAdd(x, hn::LoadU(d, weights + v * G::kWidth), sums[v])
                                : hn::Add(x, sums[v]);
        }
      }
      T* to = s.to + row * s.to_stride + i;
      OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) hn::StoreU(sums[v], d, to + v * G::kWidth);
    }
  });
}

template <typename T>
void SumRows(const RowSums<T>& given) {
  const RowSums<T> s = given;
  // Wide rows go a few at a time, so that memory is written in order.
  const int64_t band = s.columns > 4 * kLanes ? 4 : s.rows;
  for (int64_t row = 0; row < s.rows; row += band) {
    const int64_t end = std::min(row + band, s.rows);
    s.weights.count > 0 ? SumRowsOf<T, true>(s, row, end) : SumRowsOf<T, false>(s, row, end);
  }
}

void TransposeBlock(const ops::MatrixBlock<float>& m) {
  ChooseBlockRoutines().transpose({m.rows, m.columns, m.from, m.from_stride, m.to, m.to_stride},
                                  nullptr);
}

void TransposeBlock(const ops::MatrixBlock<double>& block) {
  constexpr int64_t kBand = 8;  // Rows at a time, so that whole cache lines are written.
  const ops::MatrixBlock<double> m = block;
  for (int64_t band = 0; band < m.rows; band += kBand) {
    const int64_t end = std::min(band + kBand, m.rows);
    for (int64_t c = 0; c < m.columns; ++c) {
      for (int64_t r = band; r < end; ++r)
        m.to[c * m.to_stride + r] = m.from[r * m.from_stride + c];
    }
  }
}

// In blocks that are added in float64, so that the small terms of a long line are not lost.
template <typename T>
T Dot(const T* a, const T* b, int64_t length) {
  using G = Group<hn::ScalableTag<T>, 4>;
  constexpr auto d = G::kTag;
  constexpr int64_t kBlock = 32 * G::kCount * G::kWidth;
  const int64_t whole = length - length % G::kWidth;
  double total = 0;
  for (int64_t i = 0; i < whole;) {
    typename G::Vector sums[G::kCount];
    OPREG_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
    const int64_t end = std::min(i + kBlock, whole);
    while (i + G::kCount * G::kWidth <= end) {
      OPREG_UNROLL for (int v = 0; v < G::kCount; ++v, i += G::kWidth) {
        sums[v] = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), sums[v]);
      }
    }
    for (; i < end; i += G::kWidth)
      sums[0] = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), sums[0]);
    total += hn::GetLane(
        hn::SumOfLanes(d, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))));
  }
  for (int64_t i = whole; i < length; ++i) total += a[i] * b[i];
  return static_cast<T>(total);
}

template <typename T>
void Activate(const T* x, T scale, T shift, FusedActivation fused, T* y, int64_t length) {
  const VectorActivation activation(fused);
  ForEachGroup<T, 4>(length, [&]<typename G>(G, int64_t i) HWY_ATTR {
    constexpr auto d = G::kTag;
    typename G::Vector values[G::kCount];
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v) {
      values[v] =
          hn::MulAdd(hn::LoadU(d, x + i + v * G::kWidth), hn::Set(d, scale), hn::Set(d, shift));
    }
    activation(d, values);
    OPREG_UNROLL for (int v = 0; v < G::kCount; ++v)
        hn::StoreU(values[v], d, y + i + v * G::kWidth);
  });
}

// The vectors are counted from the end of the row, so that each row loads from `product` just what
// the one before has stored.
template <typename T>
void UpdateSymmetric(const SymmetricRow<T>& given) {
  const SymmetricRow<T> r = given;
  const hn::ScalableTag<T> d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  const T v = r.v[0];
  const T w = r.w[0];
  const T u = r.u[0];
  r.row[0] -= 2 * v * w;
  T total = r.row[0] * u;
  int64_t i = 1;
  for (const int64_t end = 1 + (r.length - 1) % kWidth; i < end; ++i) {
    const T x = r.row[i] - (v * r.w[i] + w * r.v[i]);
    r.row[i] = x;
    r.product[i] += x * u;
    total += x * r.u[i];
  }
  const auto step = [&](auto& sum) __attribute__((always_inline)) HWY_ATTR {
    auto x = hn::NegMulAdd(hn::Set(d, v), hn::LoadU(d, r.w + i), hn::LoadU(d, r.row + i));
    x = hn::NegMulAdd(hn::Set(d, w), hn::LoadU(d, r.v + i), x);
    hn::StoreU(x, d, r.row + i);
    hn::StoreU(hn::MulAdd(x, hn::Set(d, u), hn::LoadU(d, r.product + i)), d, r.product + i);
    sum = hn::MulAdd(x, hn::LoadU(d, r.u + i), sum);
    i += kWidth;
  };
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  while (i + kWidth < r.length) {
    step(even);
    step(odd);
  }
  if (i < r.length) step(even);
  r.product[0] += total + hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
}

template <typename T>
constexpr LineRoutines<T> kRoutines = {.sum = Reduce<T, false>,
                                       .largest = Reduce<T, true>,
                                       .combine = Combine<T>,
                                       .normalize = Normalize<T>,
                                       .sum_rows = SumRows<T>,
                                       .transpose = TransposeBlock,
                                       .dot = Dot<T>,
                                       .activate = Activate<T>,
                                       .update_symmetric = UpdateSymmetric<T>};

const LineRoutines<float>* FloatRoutines() { return &kRoutines<float>; }
const LineRoutines<double>* DoubleRoutines() { return &kRoutines<double>; }

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(FloatRoutines);
template <>
const LineRoutines<float>& ChooseLineRoutines() {
  return *OPREG_DISPATCH(FloatRoutines)();
}

HWY_EXPORT(DoubleRoutines);
template <>
const LineRoutines<double>& ChooseLineRoutines() {
  return *OPREG_DISPATCH(DoubleRoutines)();
}

}  // namespace opreg::cpu
#endif
