#include "backends/cpu/kernels/gemm.h"

#include <algorithm>

#include "base/cpu_count.h"
#include "base/elements.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

// A slab of a panel this deep is read from the first- or second-level cache, and is long enough
// that loading and storing the tile around it hardly counts.
constexpr int64_t kSlabDepth = 1024;
constexpr int64_t kFewBlockRows = 20 * kTileRows;
// Blocks are cut down to so many rows if the threads would otherwise have too few pieces to share.
constexpr int64_t kFewestBlockRows = 4 * kTileRows;
constexpr int64_t kFewestPieces = 4;
// The columns are shared out in groups that are wide enough for either micro-kernel.
constexpr int64_t kGroupVectors = 8;

// A cache line before the panels. Its first float is 1 if zeros in `a` may be skipped, which would
// hide a weight that is not finite. The rest is 0.
constexpr int64_t kHeaderFloats = kAlignment / sizeof(float);

// Panels that lie a multiple of a page apart compete for the same banks of the cache.
int64_t Staggered(int64_t panel_floats) {
  constexpr int64_t kPageFloats = 1024;
  constexpr int64_t kThreeLines = 48;
  return panel_floats + (panel_floats > 0 && panel_floats % kPageFloats == 0 ? kThreeLines : 0);
}

}  // namespace

Gemm::Gemm(int64_t rows, int64_t columns, Runs given, bool is_for_one_thread,
           const GemmRoutines& simd)
    : simd_(&simd),
      rounds_rows_(simd.round != nullptr && !given.are_words),
      rows_(rows),
      columns_(columns),
      run_offsets_(std::move(given.offsets)),
      run_length_(rounds_rows_ ? CeilDiv(given.length, 2) : given.length),
      run_terms_(simd.round != nullptr && given.are_words ? 2 * given.length : given.length),
      depth_(std::ssize(run_offsets_) * run_length_),
      panels_(CeilDiv(columns, simd_->panel_width)),
      whole_panels_(columns / simd_->panel_width),
      group_panels_(kGroupVectors * simd_->lanes / simd_->panel_width),
      panel_stride_(Staggered(CheckedProduct({simd_->panel_width, depth_}))),
      groups_(std::max<int64_t>(columns / (kGroupVectors * simd_->lanes), 1)) {
  const int64_t cache_floats = SecondLevelCacheBytes() / sizeof(float);
  streams_weights_ = packed_size() > cache_floats / 4;

  // A single tile uses each weight once, so it reads a panel straight through.
  const int64_t slab_depth = rows <= kTileRows ? INT32_MAX : kSlabDepth;
  const int64_t runs = std::ssize(run_offsets_);
  if (run_length_ > slab_depth) {
    const int64_t length = RoundUp(CeilDiv(run_length_, CeilDiv(run_length_, slab_depth)), 16);
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t skip = 0; skip < run_length_; skip += length) {
        slabs_.push_back({run, 1, skip, std::min(length, run_length_ - skip)});
      }
    }
  } else {
    const int64_t count =
        CeilDiv(runs, CeilDiv(runs, slab_depth / std::max<int64_t>(run_length_, 1)));
    for (int64_t run = 0; run < runs; run += count) {
      slabs_.push_back({run, std::min(count, runs - run), 0, run_length_});
    }
  }

  // Weights that stay in the cache can be gone through for every few rows, and then the input and
  // output stream in order. Otherwise as many rows as fit the cache share each pass over them.
  const int64_t slab_floats = std::max<int64_t>(slabs_[0].runs * slabs_[0].run_length, 1);
  const int64_t most_rows = streams_weights_ ? cache_floats / 2 / slab_floats : kFewBlockRows;
  block_rows_ = std::clamp(most_rows / kTileRows * kTileRows, kTileRows, kMostProductRows);
  if (!is_for_one_thread) {
    block_rows_ = std::min(
        block_rows_, std::max(kFewestBlockRows, CeilDiv(rows, CeilDiv(kFewestPieces, groups_))));
  }
  block_rows_ = RoundUp(CeilDiv(rows, CeilDiv(rows, block_rows_)), kTileRows);
  blocks_ = CeilDiv(rows, block_rows_);
  // The output is gone through once for each part of the depth, so it goes in bands that fit too.
  band_groups_ =
      std::max<int64_t>(cache_floats / 2 / (block_rows_ * kGroupVectors * simd_->lanes), 1);
}

int64_t Gemm::scratch_bytes() const {
  const int64_t words = block_rows_ * slabs_[0].runs * slabs_[0].run_length;
  return rounds_rows_ ? Aligned(block_rows_ * sizeof(int64_t)) + Aligned(words * sizeof(float)) : 0;
}

int64_t Gemm::packed_size() const {
  return kHeaderFloats + CheckedProduct({panels_ - 1, panel_stride_}) +
         PaddedWidth(panels_ - 1) * depth_;
}

std::string Gemm::packing() const {
  return Str(depth_, "x", columns_, " in panels of ", simd_->panel_width, "/", simd_->lanes,
             simd_->round ? Str(" rounded in runs of ", run_terms_) : "");
}

int64_t Gemm::PaddedWidth(int64_t panel) const {
  const int64_t rest = columns_ - panel * simd_->panel_width;
  return rest >= simd_->panel_width ? simd_->panel_width : RoundUp(rest, simd_->lanes);
}

int64_t Gemm::FirstPanel(int64_t group) const {
  return group < groups_ ? group * group_panels_ : panels_;
}

void Gemm::Pack(const Matrix& matrix, float* packed) const {
  if (!simd_->round) return PackFloats(matrix, packed);
  const Gemm wide = InFloat32();
  Buffer floats(wide.packed_size() * int64_t{sizeof(float)});
  wide.Pack(matrix, reinterpret_cast<float*>(floats.data()));
  PackRounded(reinterpret_cast<float*>(floats.data()), packed);
}

void Gemm::PackRounded(const float* packed_floats, float* packed) const {
  const Gemm wide = InFloat32();
  std::fill_n(packed, packed_size(), 0);
  packed[0] = packed_floats[0];
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t width = PaddedWidth(panel);
    const float* from = wide.Weights(packed_floats, panel, wide.slabs_[0]);
    const int64_t first = ColumnOf(panel * simd_->panel_width).first;
    for (int64_t run = 0; run < std::ssize(run_offsets_); ++run) {
      for (int64_t k = 2 * run * run_length_, end = k + run_terms_; k < end; ++k) {
        for (int64_t i = 0; i < width; ++i)
          Column{first + i, width}.Set(packed, k, Bfloat16::Nearest(*from++));
      }
    }
  }
}

void Gemm::Unpack(const float* packed, int64_t taps, float* matrix) const {
  const int64_t channels = depth_ / taps;
  for (int64_t index = 0; index < columns_; ++index) {
    const Column column = ColumnOf(index);
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t k = channel; k < depth_; k += channels) *matrix++ = column.Get<float>(packed, k);
    }
  }
}

Gemm::Column Gemm::ColumnOf(int64_t column) const {
  const int64_t panel = column / simd_->panel_width;
  return {kHeaderFloats + panel * panel_stride_ + column % simd_->panel_width, PaddedWidth(panel)};
}

void Gemm::ClearHeader(float* packed) { std::fill_n(packed, kHeaderFloats, 0); }

void Gemm::PackDiagonal(const Matrix& blocks, int64_t count, float* packed) const {
  const int64_t channels = depth_ / blocks.taps / count;  // Of one block.
  std::fill_n(packed, packed_size(), 0);
  const float* from = blocks.data;
  for (int64_t column = 0; column < columns_; ++column) {
    const int64_t first = column / (columns_ / count) * channels;
    for (int64_t channel = first; channel < first + channels; ++channel) {
      for (int64_t tap = 0; tap < blocks.taps; ++tap) {
        packed[kHeaderFloats + (tap * count * channels + channel) * simd_->lanes + column] =
            *from++ * (blocks.scale != nullptr ? blocks.scale[column] : 1);
      }
    }
  }
}

void Gemm::PackFloats(const Matrix& m, float* packed) const {
  constexpr int64_t kStripFloats = 2048;
  const BlockRoutines& routines = ChooseBlockRoutines();
  const int64_t depth = depth_;
  ClearHeader(packed);
  bool skips_zeros = true;
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t first = panel * simd_->panel_width;
    const int64_t width = PaddedWidth(panel);
    const int64_t columns = std::min(width, columns_ - first);
    const int64_t tap_stride = depth / m.taps * width;
    const float* scale = m.scale == nullptr ? nullptr : m.scale + first;
    float* to = packed + kHeaderFloats + panel * panel_stride_;
    if (m.taps == 1 && columns == width) {
      routines.transpose({columns, depth, m.data + first * depth, depth, to, width}, scale);
    } else {
      // Some rows of the panel, in the order in which they are stored.
      float strip[kStripFloats] = {};
      for (int64_t k = 0; k < depth; k += kStripFloats / width) {
        const int64_t count = std::min(kStripFloats / width, depth - k);
        routines.transpose({columns, count, m.data + first * depth + k, depth, strip, width},
                           scale);
        for (int64_t i = 0; i < std::min(count, m.taps); ++i) {
          routines.copy({CeilDiv(count - i, m.taps), width, strip + i * width, m.taps * width,
                         to + (k + i) % m.taps * tap_stride + (k + i) / m.taps * width, width});
        }
      }
    }
    skips_zeros = skips_zeros && routines.is_finite({1, width * depth, to, 0, nullptr, 0});
  }
  packed[0] = skips_zeros ? 1 : 0;
}

const float* Gemm::Weights(const float* packed, int64_t panel, const Slab& slab) const {
  return packed + kHeaderFloats + panel * panel_stride_ +
         (slab.first_run * run_length_ + slab.skip) * PaddedWidth(panel);
}

int64_t Gemm::piece_cost() const {
  // A step of a tile takes about as long as one scalar operation for each row, or the load of a
  // row of weights from memory.
  return std::max<int64_t>(std::min(block_rows_, rows_), kTileRows) * depth_ / 2 *
         CeilDiv(panels_, groups_);
}

void Gemm::Run(const KernelCall& call, const Operands& operands) const {
  call.ParallelFor(pieces(), piece_cost(), [&](int64_t begin, int64_t end, std::byte* scratch) {
    Operands own = operands;
    own.scratch = scratch;
    RunPieces(own, begin, end);
  });
}

// Calls visit(block, first panel, end panel).
template <typename Visitor>
void Gemm::ForEachBand(int64_t begin, int64_t end, const Visitor& visit) const {
  for (int64_t block = begin / groups_; block * groups_ < end; ++block) {
    const int64_t end_group = std::min(end - block * groups_, groups_);
    for (int64_t group = std::max<int64_t>(begin - block * groups_, 0); group < end_group;
         group += band_groups_) {
      visit(block, FirstPanel(group), FirstPanel(std::min(group + band_groups_, end_group)));
    }
  }
}

void Gemm::RunPieces(const Operands& operands, int64_t begin, int64_t end) const {
  ForEachBand(begin, end, [&](int64_t block, int64_t first_panel, int64_t end_panel) {
    RunBlock(operands, block, first_panel, end_panel);
  });
}

void Gemm::RunColumns(const Operands& operands, int64_t first, int64_t count) const {
  const int64_t width = simd_->panel_width;
  for (int64_t block = 0; block < blocks_; ++block) {
    RunBlock(operands, block, first / width, CeilDiv(first + count, width), first);
  }
}

void Gemm::StreamPieces(Operands operands, int64_t begin, int64_t end,
                        FunctionRef<void(const Region&)> consume) const {
  ForEachBand(begin, end, [&](int64_t block, int64_t first_panel, int64_t end_panel) {
    const int64_t row = block * block_rows_;
    const int64_t column = first_panel * simd_->panel_width;
    operands.c_stride = std::min(end_panel * simd_->panel_width, columns_) - column;
    RunBlock(operands, block, first_panel, end_panel, row * operands.c_stride + column);
    consume({row, std::min(block_rows_, rows_ - row), column, operands.c_stride});
  });
}

int64_t Gemm::most_region_size() const {
  return block_rows_ * std::min(columns_, (band_groups_ + 1) * kGroupVectors * simd_->lanes);
}

// Each row becomes one run of bfloat16 in the scratch, after the offsets of those.
Gemm::Left Gemm::RoundRows(const Left& given, int64_t rows, int64_t skip,
                           std::byte* scratch) const {
  auto* const offsets = reinterpret_cast<int64_t*>(scratch);
  auto* const words = reinterpret_cast<float*>(scratch + Aligned(rows * sizeof(int64_t)));
  const int64_t length = given.runs * given.run_length;
  const int64_t count = std::min(2 * given.run_length, run_terms_ - 2 * skip);
  for (int64_t row = 0; row < rows; ++row) {
    offsets[row] = row * length;
    const float* const from = given.a + skip + given.row_offsets[row];  // Two floats make a word.
    for (int64_t run = 0; run < given.runs; ++run) {
      simd_->round(from + given.run_offsets[run], count,
                   words + row * length + run * given.run_length);
    }
  }
  return {words, offsets, /*run_offsets=*/offsets, 1, length};
}

void Gemm::RunBlock(const Operands& o, int64_t block, int64_t first_panel, int64_t end_panel,
                    int64_t origin) const {
  const int64_t first_row = block * block_rows_;
  const int64_t rows = std::min(block_rows_, rows_ - first_row);
  const bool may_skip_zeros = o.packed[0] != 0;
  int64_t row_offsets[kMostProductRows];
  uint64_t masks[kMostProductRows];
  // Rounding joins the runs of a row.
  uint64_t* const live_runs = may_skip_zeros && o.has_dead_runs && !rounds_rows_ ? masks : nullptr;
  if (o.locate_rows != nullptr) {
    (*o.locate_rows)(first_row, rows, row_offsets, live_runs);
  } else {
    for (int64_t row = 0; row < rows; ++row) row_offsets[row] = (first_row + row) * o.a_stride;
  }
  const int64_t width = simd_->panel_width;
  const int64_t end_whole = std::min(end_panel, whole_panels_);
  const bool fetches = streams_weights_ || block == 0;
  for (const Slab& slab : slabs_) {
    const bool is_first = &slab == &slabs_.front();
    const bool is_last = &slab == &slabs_.back();
    const Left given = {o.a + slab.skip, row_offsets, &run_offsets_[slab.first_run], slab.runs,
                        slab.run_length};
    const Left left = rounds_rows_ ? RoundRows(given, rows, slab.skip, o.scratch) : given;
    const auto product = [&](int64_t panel, int64_t count) -> PanelProduct {
      const int64_t column = panel * width;
      const int64_t corner = first_row * o.c_stride + column - origin;
      const float* addend = is_first ? o.addend : o.c;
      const float* next = panel + count < end_panel  ? Weights(o.packed, panel + count, slab)
                          : !is_last                 ? Weights(o.packed, first_panel, (&slab)[1])
                          : end_panel < panels_      ? Weights(o.packed, end_panel, slabs_[0])
                          : o.next_packed != nullptr ? o.next_packed
                                                     : o.packed;
      const float* bias = o.bias != nullptr ? o.bias + column : nullptr;
      return {.rows = rows,
              .columns = std::min(count * width, columns_ - column),
              .a = left.a,
              .row_offsets = left.row_offsets,
              .run_offsets = left.run_offsets,
              .runs = left.runs,
              .run_length = left.run_length,
              .b = Weights(o.packed, panel, slab),
              .panel_stride = panel_stride_,
              .bias = is_first && !o.adds_bias_last ? bias : nullptr,
              .addend = addend != nullptr ? addend + corner : nullptr,
              .late_bias = is_last && o.adds_bias_last ? bias : nullptr,
              .activation = is_last ? o.activation : FusedActivation(),
              .c = o.c + corner,
              .c_stride = o.c_stride,
              .next_b = fetches && rows > 1 ? next : nullptr,
              .live_runs = live_runs,
              .first_run = slab.first_run};
    };
    if (first_panel < end_whole) {
      const PanelProduct whole = product(first_panel, end_whole - first_panel);
      // A single row has too few sums in one panel to keep the processor busy.
      const bool skips_zeros = end_whole - first_panel >= simd_->fewest_sparse_panels &&
                               slab.run_length > 0 && may_skip_zeros &&
                               (rows == 1 || simd_->is_sparse(whole));
      (skips_zeros ? simd_->multiply_sparse : simd_->multiply)(whole);
    }
    if (end_whole < end_panel) simd_->multiply(product(end_whole, 1));
  }
}

}  // namespace opreg::cpu
