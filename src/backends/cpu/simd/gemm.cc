// The micro-kernel of all products and convolutions. A tile of 6 rows by 2 vectors (4 with AVX-512)
// stays in registers while it takes one broadcast from each row of `a` and one row of the panel per
// step: enough independent sums to hide the latency of the multiply-adds, from few enough loads.
#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/sparse-inl.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

// Consecutive tiles of one panel that have the same number of rows.
struct Tiles {
  int64_t count;
  const int64_t* row_offsets;
  const float* bias;  // Padded to whole vectors, as are the rows of the next two.
  const float* addend;
  float* c;
  int64_t c_stride;
  uintptr_t fetch;  // Moves through the next panel, a little at each request.
  int64_t fetch_step;
};

// The loop takes so many steps at a time, and asks for so many lines of the next panel meanwhile.
constexpr int kSteps = 4;
constexpr int kFetches = kPanelVectors;

template <int kRows, int kVectors>
HWY_INLINE void Step(const float* const (&rows)[kRows], int64_t k, const float* b,
                     hn::Vec<Full> (&sums)[kRows * kVectors]) {
  const Full d;
  hn::Vec<Full> weights[kVectors];
  OPREG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(d, b + v * kLanes);
  OPREG_UNROLL for (int r = 0; r < kRows; ++r) {
    const auto x = hn::Set(d, rows[r][k]);
    OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
      sums[r * kVectors + v] = hn::MulAdd(x, weights[v], sums[r * kVectors + v]);
    }
  }
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(const PanelProduct& p, Tiles& tiles) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const Full d;
  const int64_t c_stride = tiles.c_stride;
  const int64_t fetch_step = tiles.fetch_step;
  uintptr_t fetch = tiles.fetch;
  for (int64_t row = 0, end_row = tiles.count * kRows; row != end_row; row += kRows) {
    hn::Vec<Full> sums[kRows * kVectors];
    OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::LoadU(d, tiles.bias + i % kVectors * kLanes);
    }
    if (tiles.addend != nullptr) {
      const float* addend = tiles.addend + row * c_stride;
      OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = hn::Add(sums[i],
                          hn::LoadU(d, addend + i / kVectors * c_stride + i % kVectors * kLanes));
      }
    }
    const float* rows[kRows];
    OPREG_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = p.a + tiles.row_offsets[row + r];
    const float* b = p.b;
    for (int64_t run = 0; run < p.runs; ++run) {
      int64_t k = p.run_offsets[run];
      for (const int64_t end = k + (p.run_length & -kSteps); k != end; k += kSteps) {
        OPREG_UNROLL for (int i = 0; i < kFetches; ++i) FetchLine<2>(fetch += fetch_step);
        OPREG_UNROLL for (int i = 0; i < kSteps; ++i, b += kWidth) {
          Step<kRows, kVectors>(rows, k + i, b, sums);
        }
      }
      for (const int64_t end = k + p.run_length % kSteps; k != end; ++k, b += kWidth) {
        Step<kRows, kVectors>(rows, k, b, sums);
      }
    }
    ClampAll(d, p.clamp, sums);
    float* const c = tiles.c + row * c_stride;
    OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      hn::StoreU(sums[i], d, c + i / kVectors * c_stride + i % kVectors * kLanes);
    }
  }
  tiles.fetch = fetch;
}

using TileFunction = void (*)(const PanelProduct&, Tiles&);

template <int kVectors>
TileFunction ChooseTile(int64_t rows, int64_t vectors) {
  static_assert(kTileRows == 6);
  static constexpr TileFunction kByRows[] = {
      MultiplyTiles<1, kVectors>, MultiplyTiles<2, kVectors>, MultiplyTiles<3, kVectors>,
      MultiplyTiles<4, kVectors>, MultiplyTiles<5, kVectors>, MultiplyTiles<6, kVectors>};
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return ChooseTile<kVectors - 1>(rows, vectors);
  }
  return kByRows[rows - 1];
}

// A panel that ends inside a vector goes through a padded copy of each tile.
void MultiplyRaggedTiles(const PanelProduct& p, TileFunction multiply, int64_t rows, Tiles& tiles) {
  float bias[kPanelWidth] = {};
  std::copy_n(tiles.bias, p.columns, bias);
  float padded[kTileRows * kPanelWidth] = {};
  Tiles one = {1,      tiles.row_offsets, bias,        tiles.addend != nullptr ? padded : nullptr,
               padded, kPanelWidth,       tiles.fetch, tiles.fetch_step};
  for (int64_t row = 0; row < tiles.count * rows; row += rows, one.row_offsets += rows) {
    for (int64_t r = 0; r < rows && tiles.addend != nullptr; ++r) {
      CopyFloats(tiles.addend + (row + r) * tiles.c_stride, p.columns, padded + r * kPanelWidth);
    }
    multiply(p, one);
    for (int64_t r = 0; r < rows; ++r) {
      CopyFloats(padded + r * kPanelWidth, p.columns, tiles.c + (row + r) * tiles.c_stride);
    }
  }
  tiles.fetch = one.fetch;
}

void Multiply(const PanelProduct& p) {
  static constexpr float kZeros[kPanelWidth] = {};
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const auto count = static_cast<uint32_t>((p.rows + kTileRows - 1) / kTileRows);

  Tiles tiles{};
  tiles.bias = p.bias == nullptr ? kZeros : p.bias;
  tiles.c_stride = p.c_stride;
  // Weights that are used once come from main memory. Spreading the requests for the next panel
  // over all steps of this one keeps the memory busy without ever filling its queue.
  tiles.fetch = reinterpret_cast<uintptr_t>(p.next_b != nullptr ? p.next_b : p.b);
  if (p.next_b != nullptr) {
    constexpr uint32_t kBytesPerFetch = kSteps * kPanelWidth * sizeof(float) / kFetches;
    tiles.fetch_step = std::min<uint32_t>(64, (kBytesPerFetch + count - 1) / count);
  }
  const auto run = [&](int64_t first_row, int64_t tile_count, int64_t rows) {
    const TileFunction multiply = ChooseTile<kPanelVectors>(rows, vectors);
    tiles.count = tile_count;
    tiles.row_offsets = p.row_offsets + first_row;
    tiles.addend = p.addend == nullptr ? nullptr : p.addend + first_row * p.c_stride;
    tiles.c = p.c + first_row * p.c_stride;
    if (p.columns % kLanes == 0) return multiply(p, tiles);
    MultiplyRaggedTiles(p, multiply, rows, tiles);
  };
  // The rows are shared out evenly, because a tile of one or two would run at a fraction of the
  // speed: 49 are 6 + 6 + 6 + 6 + 5 + 5 + 5 + 5 + 5.
  const int64_t shorter = static_cast<uint32_t>(p.rows) / count;
  const int64_t longer_tiles = p.rows - shorter * count;
  if (longer_tiles > 0) run(0, longer_tiles, shorter + 1);
  run(longer_tiles * (shorter + 1), count - longer_tiles, shorter);
}

const GemmRoutines* Routines() {
  static constexpr GemmRoutines kRoutines = {
      kLanes, kPanelWidth, Multiply, kGroupPanels, kMostGroupPanels, IsSparse, MultiplySparse};
  return &kRoutines;
}

}  // namespace
}  // namespace opreg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opreg::cpu {

HWY_EXPORT(Routines);
const GemmRoutines& ChooseGemmRoutines() { return *HWY_DYNAMIC_DISPATCH(Routines)(); }

}  // namespace opreg::cpu
#endif
