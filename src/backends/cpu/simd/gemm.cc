// The micro-kernel of all products and convolutions. A tile of 6 rows by 2 vectors (4 with AVX-512)
// stays in registers while it takes one broadcast from each row of `a` and one row of the panel per
// step: enough independent sums to hide the latency of the multiply-adds, from few enough loads.
#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cc"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opreg::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kLanes >= 16 ? 4 : 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

// What differs between the tiles of one panel.
struct Tile {
  const int64_t* row_offsets;
  const float* bias;  // Padded to whole vectors, as are the rows of the next two.
  const float* addend;
  float* c;
  int64_t c_stride;
  uintptr_t fetch;  // Moves through the next panel, a little at each step.
  int64_t fetch_step;
};

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const PanelProduct& p, Tile& tile) {
  const Full d;
  hn::Vec<Full> sums[kRows * kVectors];
  OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i] = hn::LoadU(d, tile.bias + i % kVectors * kLanes);
  }
  if (tile.addend != nullptr) {
    OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::Add(sums[i], hn::LoadU(d, tile.addend + i / kVectors * tile.c_stride +
                                                  i % kVectors * kLanes));
    }
  }
  const float* rows[kRows];
  OPREG_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = p.a + tile.row_offsets[r];
  const float* b = p.b;
  uintptr_t fetch = tile.fetch;
  const int64_t fetch_step = tile.fetch_step;
  for (int64_t run = 0; run < p.runs; ++run) {
    const int64_t end = p.run_offsets[run] + p.run_length;
    _Pragma("GCC unroll 2") for (int64_t k = p.run_offsets[run]; k != end; ++k) {
      hn::Vec<Full> weights[kVectors];
      OPREG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(d, b + v * kLanes);
      b += kVectors * kLanes;
      __builtin_prefetch(reinterpret_cast<const void*>(fetch), 0, 2);  // NOLINT(*-int-to-ptr)
      fetch += fetch_step;
      OPREG_UNROLL for (int r = 0; r < kRows; ++r) {
        const auto x = hn::Set(d, rows[r][k]);
        OPREG_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = hn::MulAdd(x, weights[v], sums[r * kVectors + v]);
        }
      }
    }
  }
  tile.fetch = fetch;
  ClampAll(d, p.clamp, sums);
  float* const c = tile.c;
  const int64_t c_stride = tile.c_stride;
  OPREG_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(sums[i], d, c + i / kVectors * c_stride + i % kVectors * kLanes);
  }
}

using TileFunction = void (*)(const PanelProduct&, Tile&);

template <int kVectors>
TileFunction ChooseTile(int64_t rows, int64_t vectors) {
  static_assert(kTileRows == 6);
  static constexpr TileFunction kByRows[] = {MultiplyTile<1, kVectors>, MultiplyTile<2, kVectors>,
                                             MultiplyTile<3, kVectors>, MultiplyTile<4, kVectors>,
                                             MultiplyTile<5, kVectors>, MultiplyTile<6, kVectors>};
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return ChooseTile<kVectors - 1>(rows, vectors);
  }
  return kByRows[rows - 1];
}

// A panel that ends inside a vector goes through a padded copy of the tile.
void MultiplyRaggedTile(const PanelProduct& p, TileFunction multiply, int64_t rows, Tile& tile) {
  float padded[kTileRows * kPanelWidth] = {};
  Tile inner = tile;
  inner.c = padded;
  inner.c_stride = kPanelWidth;
  if (tile.addend != nullptr) {
    inner.addend = padded;
    for (int64_t r = 0; r < rows; ++r) {
      std::copy_n(tile.addend + r * tile.c_stride, p.columns, padded + r * kPanelWidth);
    }
  }
  multiply(p, inner);
  for (int64_t r = 0; r < rows; ++r) {
    std::copy_n(padded + r * kPanelWidth, p.columns, tile.c + r * tile.c_stride);
  }
  tile.fetch = inner.fetch;
}

void Multiply(const PanelProduct& p) {
  static constexpr float kZeros[kPanelWidth] = {};
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const bool is_ragged = p.columns % kLanes != 0;
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;

  Tile tile{};
  float padded_bias[kPanelWidth];
  tile.bias = p.bias == nullptr ? kZeros : p.bias;
  if (is_ragged) {
    std::fill(std::copy_n(tile.bias, p.columns, padded_bias), padded_bias + kPanelWidth, 0);
    tile.bias = padded_bias;
  }
  tile.c_stride = p.c_stride;
  // Weights that are used once come from main memory. Spreading the requests for the next panel
  // over all steps of this one keeps the memory busy without ever filling its queue.
  tile.fetch = reinterpret_cast<uintptr_t>(p.next_b != nullptr ? p.next_b : p.b);
  if (p.next_b != nullptr) {
    tile.fetch_step = std::min<int64_t>(64, (kPanelWidth * sizeof(float) + tiles - 1) / tiles);
  }

  // The rows are shared out evenly, because a tile of one or two would run at a fraction of the
  // speed: 49 are 6 + 6 + 6 + 6 + 5 + 5 + 5 + 5 + 5.
  const int64_t shorter = p.rows / tiles;
  const int64_t longer_tiles = p.rows % tiles;
  for (int64_t index = 0, row = 0; index < tiles; ++index) {
    const int64_t rows = shorter + (index < longer_tiles ? 1 : 0);
    const TileFunction multiply = ChooseTile<kPanelVectors>(rows, vectors);
    tile.row_offsets = p.row_offsets + row;
    tile.addend = p.addend == nullptr ? nullptr : p.addend + row * p.c_stride;
    tile.c = p.c + row * p.c_stride;
    if (is_ragged) {
      MultiplyRaggedTile(p, multiply, rows, tile);
    } else {
      multiply(p, tile);
    }
    row += rows;
  }
}

const GemmRoutines* Routines() {
  static constexpr GemmRoutines kRoutines = {kLanes, kPanelWidth, Multiply};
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
