// The micro-kernel for a left operand with many zeros, as follows a relu. It takes one row at a
// time against a group of panels, and visits only the elements that are not 0, found in a bit mask.
// Each weight is then used once for each load, so the depth goes in pieces whose weights stay in
// the first-level cache. The terms are added in the same order as in tiles-inl.h.
#if defined(OPREG_BACKENDS_CPU_SIMD_SPARSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_SPARSE_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_SPARSE_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_SPARSE_INL_H_
#endif

#include <algorithm>

#include "backends/cpu/simd/vectors-inl.h"
#include "base/integers.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

// A row's sums for so many panels. Fewer would wait for their own multiply-adds, and more would not
// fit the registers.
inline constexpr int kFewestPanels = (6 + kPanelVectors - 1) / kPanelVectors;
inline constexpr int kMostPanels = (HWY_ARCH_ARM_A64 ? 24 : 12) / kPanelVectors;
// Wide vectors go in narrow groups if they can. That leaves room for a piece which is deep enough
// to pay for loading and storing the sums.
inline constexpr int kUsualPanels = kLanes >= 16 ? kFewestPanels : kMostPanels;
inline constexpr int64_t kPieceDepth = kLanes >= 16 ? 48 : 64;  // Up to 24 KiB of weights.
// The share of elements that are not 0 up to which this kernel wins. NEON's other kernel needs far
// fewer loads.
inline constexpr double kMostDensity = HWY_ARCH_ARM_A64 ? 0.5 : 0.66;

// Bit i tells whether x[i] is not 0.
HWY_INLINE uint64_t MaskOf(const float* x, int64_t count) {
  uint64_t mask = 0;
  ForEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    mask |= BitsOf(d, hn::Not(hn::Eq(hn::LoadU(d, x + i), hn::Zero(d)))) << i;
  });
  return mask;
}

inline bool IsSparse(const PanelProduct& p) {
  constexpr int64_t kSamples = 4;
  constexpr int64_t kShortestRun = 16;
  if (p.run_length < kShortestRun) return false;
  int64_t count = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const float* row = p.a + p.row_offsets[p.rows * (2 * sample + 1) / (2 * kSamples)];
    for (int64_t run = 0; run < p.runs; ++run) {
      ForEachVector(p.run_length, [&](auto d, int64_t i) HWY_ATTR {
        count += hn::CountTrue(d, hn::Eq(hn::LoadU(d, row + p.run_offsets[run] + i), hn::Zero(d)));
      });
    }
  }
  return count >= (1 - kMostDensity) * kSamples * p.runs * p.run_length;
}

// One piece of the depth against one group of panels.
struct Piece {
  const uint64_t* masks;  // Of each row.
  const float* a;
  const float* b;
  const float* next_b;  // Or null.
  int64_t column;
  bool is_first;
  bool is_last;
};

template <int kPanels>
HWY_NOINLINE void MultiplyPiece(const PanelProduct& p, const Piece piece) {
  constexpr int kVectors = kPanels * kPanelVectors;
  constexpr int64_t kPieceBytes = kPieceDepth * kPanelWidth * sizeof(float);
  const Full d;
  const VectorActivation activation(p.activation);
  const int64_t rows = p.rows;
  const int64_t c_stride = p.c_stride;
  const float* const bias = piece.is_first && p.bias != nullptr ? p.bias + piece.column : nullptr;
  const float* const addend = piece.is_first ? p.addend : p.c;
  const float* panels[kPanels];
  OPREG_UNROLL for (int i = 0; i < kPanels; ++i) panels[i] = Opaque(piece.b + i * p.panel_stride);
  const int64_t fetch_bytes = RoundUp(CeilDiv(kPieceBytes, rows), 64);
  int64_t fetched = piece.next_b == nullptr ? kPieceBytes : 0;

  for (int64_t row = 0, at = piece.column; row < rows; ++row, at += c_stride) {
    hn::Vec<Full> sums[kVectors];
    if (addend == nullptr) {
      OPREG_UNROLL for (auto& sum : sums) sum = hn::Zero(d);
    } else {
      const float* from = Opaque(addend + at);
      OPREG_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = hn::LoadU(d, from + v * kLanes);
    }
    if (bias != nullptr) {
      OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::Add(sums[v], hn::LoadU(d, bias + v * kLanes));
      }
    }
    for (const int64_t end = std::min(fetched + fetch_bytes, kPieceBytes); fetched < end;
         fetched += 64) {
      const intptr_t ahead = (piece.next_b - piece.b) * sizeof(float) + fetched;
      OPREG_UNROLL for (const float* panel : panels) {
        FetchLine<2>(reinterpret_cast<uintptr_t>(panel) + ahead);
      }
    }

    const float* a = Opaque(piece.a + p.row_offsets[row]);
    for (uint64_t mask = piece.masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t k = __builtin_ctzll(mask);
      const auto x = hn::Set(d, a[k]);
      const int64_t offset = Opaque(k * kPanelWidth);
      OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
        const float* b = panels[v / kPanelVectors] + offset;
        sums[v] = hn::MulAdd(x, hn::LoadU(d, b + v % kPanelVectors * kLanes), sums[v]);
      }
    }
    if (piece.is_last && p.late_bias != nullptr) [[unlikely]] {
      OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::Add(sums[v], hn::LoadU(d, p.late_bias + piece.column + v * kLanes));
      }
    }
    if (piece.is_last) activation(d, sums);
    float* const c = Opaque(p.c + at);
    OPREG_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, c + v * kLanes);
  }
}

template <int kPanels = kMostPanels>
HWY_INLINE void MultiplyPanels(int64_t panels, const PanelProduct& p, const Piece& piece) {
  if constexpr (kPanels > kFewestPanels) {
    if (panels < kPanels) return MultiplyPanels<kPanels - 1>(panels, p, piece);
  }
  MultiplyPiece<kPanels>(p, piece);
}

inline void MultiplySparse(const PanelProduct& p) {
  const int64_t panels = p.columns / kPanelWidth;
  const int64_t groups = std::min(CeilDiv(panels, kUsualPanels), panels / kFewestPanels);
  const int64_t narrower = panels / groups;
  const int64_t wider_end = panels % groups * (narrower + 1);
  const int64_t depth = RoundUp(CeilDiv(p.run_length, CeilDiv(p.run_length, kPieceDepth)), kLanes);
  uint64_t masks[kMostProductRows];
  const float* b = p.b;
  for (int64_t run = 0; run < p.runs; ++run) {
    for (int64_t k = 0; k < p.run_length; k += depth) {
      const int64_t length = std::min(depth, p.run_length - k);
      const float* a = p.a + p.run_offsets[run] + k;
      for (int64_t row = 0; row < p.rows; ++row)
        masks[row] = MaskOf(a + p.row_offsets[row], length);
      const bool is_first = b == p.b;
      const bool is_last = run == p.runs - 1 && k + length == p.run_length;
      const float* deeper = is_last ? p.next_b : b + length * kPanelWidth;
      for (int64_t panel = 0, count = 0; panel < panels; panel += count) {
        count = panel < wider_end ? narrower + 1 : narrower;
        const float* group = b + panel * p.panel_stride;
        const float* next = panel + count < panels ? group + count * p.panel_stride : deeper;
        MultiplyPanels(count, p,
                       {masks, a, group, p.next_b == nullptr ? nullptr : next, panel * kPanelWidth,
                        is_first, is_last});
      }
      b += length * kPanelWidth;
    }
  }
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_SPARSE_INL_H_
