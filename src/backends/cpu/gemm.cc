#include "backends/cpu/gemm.h"

#include <algorithm>

#include "base/integers.h"
#include "device/cpu_count.h"

namespace opreg::cpu {
namespace {

// A slab of a panel this deep is read from the first- or second-level cache, and is long enough
// that loading and storing the tile around it hardly counts.
constexpr int64_t kSlabDepth = 512;
constexpr int64_t kFewBlockRows = 4 * kTileRows;
constexpr int64_t kMostBlockRows = 50 * kTileRows;

}  // namespace

Gemm::Gemm(int64_t rows, int64_t columns, std::vector<int64_t> run_offsets, int64_t run_length)
    : simd_(&ChooseGemmRoutines()),
      rows_(rows),
      columns_(columns),
      run_offsets_(std::move(run_offsets)),
      run_length_(run_length),
      depth_(std::ssize(run_offsets_) * run_length),
      panels_(CeilDiv(columns, simd_->panel_width)) {
  const int64_t cache_floats = SecondLevelCacheBytes() / sizeof(float);
  streams_weights_ = packed_size() > cache_floats / 4;

  // A single tile uses each weight once, so it reads a panel straight through.
  const int64_t slab_depth = rows <= kTileRows ? INT32_MAX : kSlabDepth;
  const int64_t runs = std::ssize(run_offsets_);
  if (run_length > slab_depth) {
    const int64_t length = RoundUp(CeilDiv(run_length, CeilDiv(run_length, slab_depth)), 16);
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t skip = 0; skip < run_length; skip += length) {
        slabs_.push_back({run, 1, skip, std::min(length, run_length - skip)});
      }
    }
  } else {
    const int64_t count =
        CeilDiv(runs, CeilDiv(runs, slab_depth / std::max<int64_t>(run_length, 1)));
    for (int64_t run = 0; run < runs; run += count) {
      slabs_.push_back({run, std::min(count, runs - run), 0, run_length});
    }
  }

  // Weights that stay in the cache can be gone through for every few rows, and then the input and
  // output stream in order. Otherwise as many rows as fit the cache share each pass over them.
  const int64_t slab_floats = std::max<int64_t>(slabs_[0].runs * slabs_[0].run_length, 1);
  const int64_t most_rows = streams_weights_ ? cache_floats / 2 / slab_floats : kFewBlockRows;
  block_rows_ = std::clamp(most_rows / kTileRows * kTileRows, kTileRows, kMostBlockRows);
  block_rows_ = RoundUp(CeilDiv(rows, CeilDiv(rows, block_rows_)), kTileRows);
  blocks_ = CeilDiv(rows, block_rows_);
}

int64_t Gemm::packed_size() const {
  return CheckedProduct({RoundUp(columns_, simd_->lanes), depth_});
}

std::string Gemm::packing() const {
  return Str(depth_, "x", columns_, " in panels of ", simd_->panel_width, "/", simd_->lanes);
}

int64_t Gemm::PaddedWidth(int64_t panel) const {
  const int64_t rest = columns_ - panel * simd_->panel_width;
  return rest >= simd_->panel_width ? simd_->panel_width : RoundUp(rest, simd_->lanes);
}

void Gemm::Pack(const Matrix& m, float* packed) const {
  const int64_t channels = depth_ / m.taps;
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t first = panel * simd_->panel_width;
    const int64_t width = PaddedWidth(panel);
    const int64_t columns = std::min(width, columns_ - first);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < m.taps; ++tap) {
        const float* from =
            m.data + (channel * m.taps + tap) * m.depth_stride + first * m.column_stride;
        float* to = packed + first * depth_ + (tap * channels + channel) * width;
        if (m.scale != nullptr) {
          for (int64_t i = 0; i < columns; ++i)
            to[i] = from[i * m.column_stride] * m.scale[first + i];
        } else {
          for (int64_t i = 0; i < columns; ++i) to[i] = from[i * m.column_stride];
        }
        std::fill(to + columns, to + width, 0);
      }
    }
  }
}

const float* Gemm::Weights(const float* packed, int64_t panel, const Slab& slab) const {
  return packed + panel * simd_->panel_width * depth_ +
         (slab.first_run * run_length_ + slab.skip) * PaddedWidth(panel);
}

int64_t Gemm::piece_cost() const {
  // A step of a tile takes about as long as one scalar operation for each row, or the load of a
  // row of weights from memory.
  return std::max<int64_t>(std::min(block_rows_, rows_), kTileRows) * depth_ / 2;
}

void Gemm::Run(const KernelCall& call, const Operands& operands) const {
  call.ParallelFor(pieces(), piece_cost(),
                   [&](int64_t begin, int64_t end) { RunPieces(operands, begin, end); });
}

void Gemm::RunPieces(const Operands& operands, int64_t begin, int64_t end) const {
  for (int64_t block = begin / panels_; block * panels_ < end; ++block) {
    RunBlock(operands, block, std::max<int64_t>(begin - block * panels_, 0),
             std::min(end - block * panels_, panels_));
  }
}

void Gemm::RunBlock(const Operands& o, int64_t block, int64_t first_panel,
                    int64_t end_panel) const {
  const int64_t first_row = block * block_rows_;
  const int64_t rows = std::min(block_rows_, rows_ - first_row);
  int64_t row_offsets[kMostBlockRows];
  if (o.locate_rows != nullptr) {
    (*o.locate_rows)(first_row, rows, row_offsets);
  } else {
    for (int64_t row = 0; row < rows; ++row) row_offsets[row] = (first_row + row) * o.a_stride;
  }
  const bool fetches = streams_weights_ || block == 0;
  for (const Slab& slab : slabs_) {
    const bool is_first = &slab == &slabs_.front();
    const bool is_last = &slab == &slabs_.back();
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      const int64_t column = panel * simd_->panel_width;
      const int64_t corner = first_row * o.c_stride + column;
      const float* addend = is_first ? o.addend : o.c;
      const float* next = panel + 1 < end_panel ? Weights(o.packed, panel + 1, slab)
                          : is_last             ? o.next_packed
                                                : Weights(o.packed, first_panel, (&slab)[1]);
      simd_->multiply({.rows = rows,
                       .columns = std::min(simd_->panel_width, columns_ - column),
                       .a = o.a + slab.skip,
                       .row_offsets = row_offsets,
                       .run_offsets = &run_offsets_[slab.first_run],
                       .runs = slab.runs,
                       .run_length = slab.run_length,
                       .b = Weights(o.packed, panel, slab),
                       .bias = is_first && o.bias != nullptr ? o.bias + column : nullptr,
                       .addend = addend != nullptr ? addend + corner : nullptr,
                       .clamp = is_last ? o.clamp : Clamp(),
                       .c = o.c + corner,
                       .c_stride = o.c_stride,
                       .next_b = fetches ? next : nullptr});
    }
  }
}

}  // namespace opreg::cpu
