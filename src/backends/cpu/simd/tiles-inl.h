// The micro-kernel of all products and convolutions. A tile of 6 rows by 2 vectors (4 with AVX-512
// or NEON) stays in registers while it takes one word from each row of `a` and one row of the panel
// per step: enough independent sums to hide the latency of the multiply-adds, from few enough
// loads.
#if defined(OPREG_BACKENDS_CPU_SIMD_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPREG_BACKENDS_CPU_SIMD_TILES_INL_H_
#undef OPREG_BACKENDS_CPU_SIMD_TILES_INL_H_
#else
#define OPREG_BACKENDS_CPU_SIMD_TILES_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "backends/cpu/simd/dot-inl.h"
#include "base/integers.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {

// The last vector of a row. With AVX-512 it may be a part of one, at no cost.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
inline constexpr bool kHasMasks = true;
struct Edge {
  HWY_INLINE Words Load(const float* from) const { return hn::MaskedLoad(mask, Full(), from); }
  HWY_INLINE void Store(Words words, float* to) const { hn::BlendedStore(words, mask, Full(), to); }
  static HWY_INLINE Edge Of(int64_t lanes) { return {hn::FirstN(Full(), lanes)}; }
  hn::Mask<Full> mask;
};
#else
inline constexpr bool kHasMasks = false;
struct Edge {
  static HWY_INLINE Words Load(const float* from) { return hn::LoadU(Full(), from); }
  static HWY_INLINE void Store(Words words, float* to) { hn::StoreU(words, Full(), to); }
  static HWY_INLINE Edge Of(int64_t /*lanes*/) { return {}; }
};
#endif

// Consecutive tiles of one panel that have the same number of rows.
struct Tiles {
  int64_t count;
  const int64_t* row_offsets;
  const float* b;
  Edge edge;  // Of the next two, and of the rows of the two after them.
  const float* bias;
  const float* late_bias;
  const float* addend;
  float* c;
  int64_t c_stride;
  uintptr_t fetch;  // Moves through the next panel, a little at each request.
  int64_t fetch_step;
  VectorActivation activation;
};

// The loop takes so many steps at a time, and asks for so many lines of the next panel meanwhile.
inline constexpr int kSteps = 4;
inline constexpr int kFetches = kPanelVectors;

#if HWY_ARCH_ARM_A64

// A step for each of the first kWords words of `x`. With 24 sums and 6 rows, two registers are left
// for the weights.
template <typename Dot, int kWords, int kWord = 0, size_t kRows, size_t kSums>
HWY_INLINE void Steps(const Words (&x)[kRows], const float*& b, Words (&sums)[kSums]) {
  constexpr size_t kVectors = kSums / kRows;
  OPREG_UNROLL for (size_t v = 0; v < kVectors; ++v, b += kLanes) {
    const Words weights = LoadWeights<Dot>(b);
    OPREG_UNROLL for (size_t r = 0; r < kRows; ++r) {
      Dot::template Add<kWord>(x[r], weights, sums[r * kVectors + v]);
    }
  }
  if constexpr (kWord + 1 < kWords) Steps<Dot, kWords, kWord + 1>(x, b, sums);
}

#else

template <typename Dot, int kRows, int kVectors>
HWY_INLINE void Step(const float* const (&rows)[kRows], int64_t k, const float* b,
                     hn::Vec<Full> (&sums)[kRows * kVectors]) {
  const Full d;
  hn::Vec<Full> weights[kVectors];
  OPREG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(d, b + v * kLanes);
  OPREG_UNROLL for (int r = 0; r < kRows; ++r) {
    const auto x = BroadcastWord<typename Dot::Word>(rows[r] + k);
    OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
      Dot::Add(x, weights[v], sums[r * kVectors + v]);
    }
  }
}

#endif

template <typename Dot, int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& p, Tiles& tiles) {
  using Word = typename Dot::Word;
  constexpr int kWordFloats = std::is_same_v<Word, double> ? 2 : 1;
  const Full d;
  const int64_t c_stride = tiles.c_stride;
  const int64_t fetch_step = tiles.fetch_step;
  uintptr_t fetch = tiles.fetch;
  const Edge edge = tiles.edge;
  const auto load = [&](const float* row, int v) __attribute__((always_inline)) HWY_ATTR {
    return v + 1 < kVectors ? hn::LoadU(d, row + v * kLanes) : edge.Load(row + v * kLanes);
  };
  for (int64_t row = 0, end_row = tiles.count * kRows; row != end_row; row += kRows) {
    hn::Vec<Full> sums[kRows * kVectors];
    OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = i < kVectors ? load(tiles.bias, i) : sums[i % kVectors];
    }
    if (tiles.addend != nullptr) {
      const float* addend = tiles.addend + row * c_stride;
      OPREG_UNROLL for (int r = 0; r < kRows; ++r, addend += c_stride) {
        addend = Opaque(addend);
        OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = Dot::Sum(sums[r * kVectors + v], load(addend, v));
        }
      }
    }
    const float* rows[kRows];
    OPREG_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = p.a + tiles.row_offsets[row + r];
    uint64_t dead = 0;  // The runs that are zeros in all rows.
    if (Dot::kSumsFloats && p.live_runs != nullptr) {
      const uint64_t* live = p.live_runs + (tiles.row_offsets - p.row_offsets) + row;
      OPREG_UNROLL for (int r = 0; r < kRows; ++r) dead |= live[r];
      dead = ~dead >> p.first_run;
    }
    const float* b = tiles.b;
    for (int64_t run = 0; run < p.runs; ++run, dead >>= 1) {
      if (dead & 1) {
        b += p.run_length * kVectors * kLanes;
        continue;
      }
      int64_t k = p.run_offsets[run];
      const int64_t end = k + p.run_length;
#if HWY_ARCH_ARM_A64
      Words x[kRows];
      for (; k + kLanes <= end; k += kLanes) {
        OPREG_UNROLL for (int i = 0; i < kFetches; i += kWordFloats) {
          FetchLine<2>(fetch += fetch_step);
        }
        OPREG_UNROLL for (int r = 0; r < kRows; ++r) x[r] = hn::LoadU(d, rows[r] + k);
        Steps<Dot, kSteps / kWordFloats>(x, b, sums);
      }
      for (; k != end; k += kWordFloats) {
        OPREG_UNROLL for (int r = 0; r < kRows; ++r) x[r] = BroadcastWord<Word>(rows[r] + k);
        Steps<Dot, 1>(x, b, sums);
      }
#else
      while (k != end) {
        OPREG_UNROLL for (int i = 0; i < kFetches; ++i) FetchLine<2>(fetch += fetch_step);
        OPREG_UNROLL for (int i = 0; i < kSteps; ++i) {
          Step<Dot, kRows, kVectors>(rows, k, b, sums);
          b += kVectors * kLanes;
          k += kWordFloats;
          if (k == end) break;
        }
      }
#endif
    }
    if constexpr (Dot::kSumsFloats) {
      if (const float* bias = Opaque(tiles.late_bias)) [[unlikely]] {
        OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i] = hn::Add(sums[i], load(bias, i % kVectors));
        }
      }
      tiles.activation(d, sums);
    }
    float* c = tiles.c + row * c_stride;
    OPREG_UNROLL for (int r = 0; r < kRows; ++r, c += c_stride) {
      c = Opaque(c);
      OPREG_UNROLL for (int v = 0; v + 1 < kVectors; ++v) {
        hn::StoreU(sums[r * kVectors + v], d, c + v * kLanes);
      }
      edge.Store(sums[(r + 1) * kVectors - 1], c + (kVectors - 1) * kLanes);
    }
  }
  tiles.fetch = fetch;
}

using TileFunction = void (*)(const PanelProduct&, Tiles&);

template <typename Dot, int kRows = Dot::kRows, int kVectors = kPanelVectors>
TileFunction ChooseTile(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return ChooseTile<Dot, kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return ChooseTile<Dot, kRows, kVectors - 1>(rows, vectors);
  }
  return MultiplyTiles<Dot, kRows, kVectors>;
}

// Without masks, a panel that ends inside a vector goes through a padded copy of a few tiles.
inline void MultiplyRaggedTiles(const PanelProduct& p, TileFunction multiply, int64_t rows,
                                Tiles& tiles) {
  float bias[kPanelWidth] = {};
  std::copy_n(tiles.late_bias != nullptr ? tiles.late_bias : tiles.bias, p.columns, bias);
  constexpr int64_t kFew = 8;
  float padded[kFew * kTileRows * kPanelWidth];
  Tiles few = tiles;
  (tiles.late_bias != nullptr ? few.late_bias : few.bias) = bias;
  few.addend = tiles.addend != nullptr ? padded : nullptr;
  few.c = padded;
  few.c_stride = kPanelWidth;
  for (int64_t tile = 0; tile < tiles.count; tile += kFew) {
    few.count = std::min(kFew, tiles.count - tile);
    few.row_offsets = tiles.row_offsets + tile * rows;
    const int64_t height = few.count * rows;
    const int64_t corner = tile * rows * tiles.c_stride;
    if (tiles.addend != nullptr) {
      std::fill_n(padded, height * kPanelWidth, 0);
      CopyNarrow({height, p.columns, tiles.addend + corner, tiles.c_stride, padded, kPanelWidth});
    }
    multiply(p, few);
    CopyNarrow({height, p.columns, padded, kPanelWidth, tiles.c + corner, tiles.c_stride});
  }
  tiles.fetch = few.fetch;
}

template <typename Dot>
void Multiply(const PanelProduct& p) {
  static constexpr float kZeros[kPanelWidth] = {};
  const int64_t vectors = (std::min(p.columns, kPanelWidth) + kLanes - 1) / kLanes;
  // The rows are shared out evenly, because a tile of one or two would run at a fraction of the
  // speed: 49 are 6 + 6 + 6 + 6 + 5 + 5 + 5 + 5 + 5.
  const int64_t count = CeilDiv(p.rows, Dot::kRows);
  const int64_t shorter = p.rows / count;
  const int64_t longer_tiles = p.rows % count;

  Tiles tiles{};
  tiles.edge = Edge::Of((p.columns - 1) % kLanes + 1);
  tiles.c_stride = p.c_stride;
  tiles.activation = VectorActivation(p.activation);
  // Weights that are used once come from main memory. Spreading the requests for the next panel
  // over all steps of this one keeps the memory busy without ever filling its queue.
  if (p.next_b != nullptr) {
    tiles.fetch_step =
        std::min<int64_t>(64, CeilDiv(kSteps * kPanelWidth * sizeof(float) / kFetches, count));
  }
  tiles.b = p.b;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    const bool is_last = column + kPanelWidth >= p.columns;
    const float* next = is_last ? p.next_b : tiles.b + p.panel_stride;
    tiles.fetch = reinterpret_cast<uintptr_t>(p.next_b != nullptr ? next : tiles.b);
    tiles.bias = p.bias == nullptr ? kZeros : p.bias + column;
    tiles.late_bias = p.late_bias == nullptr ? nullptr : p.late_bias + column;
    const auto run = [&](int64_t first_row, int64_t tile_count, int64_t rows) HWY_ATTR {
      const TileFunction multiply = ChooseTile<Dot>(rows, vectors);
      const int64_t corner = first_row * p.c_stride + column;
      tiles.count = tile_count;
      tiles.row_offsets = p.row_offsets + first_row;
      tiles.addend = p.addend == nullptr ? nullptr : p.addend + corner;
      tiles.c = p.c + corner;
      if (kHasMasks || p.columns % kLanes == 0) return multiply(p, tiles);
      MultiplyRaggedTiles(p, multiply, rows, tiles);
    };
    if (longer_tiles > 0) run(0, longer_tiles, shorter + 1);
    run(longer_tiles * (shorter + 1), count - longer_tiles, shorter);
    tiles.b = next;
  }
}

}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPREG_BACKENDS_CPU_SIMD_TILES_INL_H_
