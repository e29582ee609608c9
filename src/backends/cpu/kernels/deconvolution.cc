// Any deconvolution, a few rows of the output at a time. One product for each row of the filter
// that reaches them adds to a patch for each input pixel, which is one row of the filter wide. The
// patches stay in the cache until they are added up where they overlap.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "base/integers.h"
#include "ops/nn/convolution.h"
#include "ops/nn/tap_windows.h"

namespace opreg::cpu {
namespace {

bool IsDeconvolution(const NodeView& /*node*/, const ops::ConvolutionDesc& desc) {
  return desc.is_transposed && !desc.scale && !desc.residual &&
         desc.activation == FusedActivation();
}

// As in ops/nn/deconvolution.h, a Slide's `in` is the output and its `out` the input.
template <typename T>
class Deconvolution {
 public:
  Deconvolution(KernelSetup& setup, const ops::ConvolutionDesc& desc)
      : window_(desc.window.Over(desc.output_layout.Spatial(setup.out().shape),
                                 desc.input_layout.Spatial(setup.in(0).shape))),
        input_(setup.in(0).shape, desc.input_layout),
        output_(setup.out().shape, desc.output_layout),
        batch_(setup.in(0).shape[0]),
        groups_(desc.groups),
        channels_(input_.channels / groups_),
        filters_(output_.channels / groups_),
        bias_(desc.shift),
        patch_(RoundUp(window_.width.kernel * filters_, multiplier_.granule)) {
    constexpr int64_t kPixels = 2 * ops::kMostPanelRows;  // Of the input, in one piece.
    constexpr int64_t kOutputElements = 1 << 16;
    const ops::Slide& along = window_.width;
    const ops::Slide& down = window_.height;
    const int64_t cuts = CeilDiv(along.out, kPixels);
    piece_width_ = std::min(RoundUp(CeilDiv(along.in, cuts), along.stride), along.in);
    const bool is_cut = piece_width_ < along.in;
    const int64_t pixels =
        is_cut ? std::min(along.out, CeilDiv(piece_width_ + along.reach(), along.stride))
               : along.out;
    const int64_t phase_rows = CeilDiv(down.in, down.stride);
    // Only whole rows of the input follow each other, as the rows of a product must.
    const int64_t most_rows =
        cuts > 1
            ? 1
            : std::min(kPixels / pixels, CeilDiv(kOutputElements, piece_width_ * output_.channels));
    bands_ = CeilDiv(phase_rows, most_rows);
    piece_rows_ = CeilDiv(phase_rows, bands_);
    patches_size_ =
        is_depthwise() || patches_abut() ? 0 : CheckedProduct({piece_rows_, pixels, patch_});
    const int64_t lines = IsPlanar(output_) ? piece_rows_ * piece_width_ * output_.channels : 0;
    lists_size_ = RoundUp(along.kernel + 2 * window_.taps(), kAlignment / sizeof(int64_t));
    setup.ReserveLaneScratch(lists_size_ * int64_t{sizeof(int64_t)} +
                             CheckedProduct({patches_size_ + lines, sizeof(T)}));
    if (IsPlanar(input_)) transposed_ = setup.ReserveScratch(setup.in(0).bytes());
    PackWeights(setup, {setup.in(1).shape, desc.weight_layout});
  }

  void operator()(const KernelCall& call) const {
    const T* x = IsPlanar(input_) ? MoveChannelsLast(call) : call.in<T>(0);
    const ops::Slide& down = window_.height;
    const int64_t cuts = CeilDiv(window_.width.in, piece_width_);
    const int64_t phases = std::min(down.stride, down.in);
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t band = i / phases / cuts;  // Counted through the depth and the batch.
        const int64_t y = band % bands_ * piece_rows_ * down.stride + i % phases;
        const int64_t left = i / phases % cuts * piece_width_;
        if (y >= down.in) continue;
        const Piece piece = {.item = band / bands_ / window_.depth.in,
                             .z = band / bands_ % window_.depth.in,
                             .y = y,
                             .rows = std::min(piece_rows_, CeilDiv(down.in - y, down.stride)),
                             .columns = {left, std::min(left + piece_width_, window_.width.in)}};
        Compute(call, x + piece.item * input_.pixels * input_.channels, piece, scratch);
      }
    };
    call.ParallelFor(batch_ * window_.depth.in * bands_ * cuts * phases,
                     piece_rows_ * piece_width_ * output_.channels * (1 + channels_ / 8), run);
  }

 private:
  // Of the output. Its rows are a stride apart, so the same rows of the filter reach them all.
  struct Piece {
    int64_t item;
    int64_t z;
    int64_t y;
    int64_t rows;
    ops::Span columns;
  };

  // Columns of the output that are a stride apart, and that the same taps reach.
  struct Run {
    int64_t column;
    int64_t length;
    std::span<const int64_t> taps;
  };

  struct Operands {
    const T* x;  // One item, with channels last.
    const T* weights;
    const T* bias;
    T* sums;  // Of the piece, with channels last.
    int64_t row_stride;
    int64_t* lists;
  };

  static bool IsPlanar(const ops::ImageIndex& image) {
    return image.pixel_stride != image.channels;
  }
  bool is_depthwise() const { return channels_ == 1 && filters_ == 1; }
  // Side by side, they are then a row of the output.
  bool patches_abut() const {
    const ops::Slide& along = window_.width;
    return groups_ == 1 && along.dilate == 1 && along.pad == 0 && along.kernel == along.stride &&
           along.in == along.out * along.stride && patch_ == along.kernel * filters_;
  }

  // For each row of the filter and each group, the panels of a matrix (channel, (tap, filter)). If
  // it is depthwise, (tap, channel).
  void PackWeights(KernelSetup& setup, const ops::ImageIndex& stored) {
    const int64_t taps = window_.taps();
    const int64_t kernel = window_.width.kernel;
    const int64_t width = multiplier_.panel_width;
    const int64_t size =
        is_depthwise() ? taps * groups_ : CheckedProduct({taps / kernel, input_.channels, patch_});
    const auto pack = [=, is_depthwise = is_depthwise(), groups = groups_, channels = channels_,
                       patch = patch_](std::span<const void* const> inputs, void* bytes) {
      const auto* weight = static_cast<const T*>(inputs[0]);
      auto* packed = static_cast<T*>(bytes);
      std::fill_n(packed, size, T{0});
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t g = 0; g < groups; ++g) {
          if (is_depthwise) packed[tap * groups + g] = weight[stored(g, 0, tap)];
          for (int64_t f = 0; f < stored.channels && !is_depthwise; ++f) {
            const int64_t column = tap % kernel * stored.channels + f;
            const int64_t first = column / width * width;
            T* to =
                packed + ((tap / kernel * groups + g) * patch + first) * channels + column - first;
            for (int64_t c = 0; c < channels; ++c) {
              to[c * std::min(width, patch - first)] = weight[stored(g * channels + c, f, tap)];
            }
          }
        }
      }
    };
    weights_ = setup.Derive(
        Str("deconvolution ", Ints{groups_, width, patch_, kernel, stored.channel_stride}), {1},
        CheckedProduct({size, sizeof(T)}), pack);
  }

  const T* MoveChannelsLast(const KernelCall& call) const {
    constexpr int64_t kBand = 128;
    const int64_t channels = input_.channels;
    const int64_t bands = CeilDiv(input_.pixels, kBand);
    T* const to = call.get<T>(transposed_);
    call.ParallelFor(batch_ * bands, kBand * channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t item = input_(i / bands, 0, 0);
        const int64_t pixel = i % bands * kBand;
        simd_->transpose({channels, std::min(kBand, input_.pixels - pixel),
                          call.in<T>(0) + item + pixel, input_.pixels, to + item + pixel * channels,
                          channels});
      }
    });
    return to;
  }

  // Calls visit(row of the filter, first row of the input, rows of the piece) for each that reaches
  // the piece. Rows are counted through the depth.
  template <typename Visitor>
  void ForEachFilterRow(const Piece& piece, const Visitor& visit) const {
    const ops::Slide& down = window_.height;
    for (int64_t i = 0; i < window_.depth.kernel; ++i) {
      const ops::Span planes = WindowsOfTap(window_.depth, i, {piece.z, piece.z + 1});
      for (int64_t j = 0; j < down.kernel && planes.size() > 0; ++j) {
        const int64_t distance = piece.y + down.pad - j * down.dilate;
        if (distance % down.stride != 0) continue;
        const int64_t top = distance / down.stride;
        const ops::Span rows = {std::max<int64_t>(-top, 0), std::min(piece.rows, down.out - top)};
        if (rows.size() > 0)
          visit(i * down.kernel + j, planes.begin * down.out + top + rows.begin, rows);
      }
    }
  }

  // Calls visit(run) for runs that cover some columns of the output, and writes their taps to
  // `taps`.
  template <typename Visitor>
  void ForEachRun(ops::Span columns, int64_t* taps, const Visitor& visit) const {
    const ops::Slide& along = window_.width;
    for (int64_t phase = 0; phase < std::min(along.stride, columns.size()); ++phase) {
      for (int64_t x = columns.begin + phase; x < columns.end;) {
        Run run = {x, CeilDiv(columns.end - x, along.stride), {taps, taps}};
        for (int64_t k = 0; k < along.kernel; ++k) {
          const int64_t distance = x + along.pad - k * along.dilate;
          const int64_t pixel = distance / along.stride;
          if (distance % along.stride != 0 || pixel >= along.out) continue;
          run.length = std::min(run.length, pixel < 0 ? -pixel : along.out - pixel);
          if (pixel < 0) break;
          taps[run.taps.size()] = k;
          run.taps = {taps, run.taps.size() + 1};
        }
        visit(run);
        x += run.length * along.stride;
      }
    }
  }

  // The pixel of the input whose tap k reaches column x.
  int64_t SourceOf(int64_t x, int64_t k) const {
    return (x + window_.width.pad - k * window_.width.dilate) / window_.width.stride;
  }

  void Compute(const KernelCall& call, const T* x, const Piece& piece, std::byte* scratch) const {
    const int64_t filters = output_.channels;
    const int64_t width = piece.columns.size();
    const int64_t row_step = window_.height.stride * window_.width.in * output_.pixel_stride;
    const int64_t first_row = piece.z * window_.height.in + piece.y;
    T* const y =
        call.out<T>() + output_(piece.item, 0, first_row * window_.width.in + piece.columns.begin);
    auto* const lists = reinterpret_cast<int64_t*>(scratch);
    auto* const patches = reinterpret_cast<T*>(lists + lists_size_);
    const Operands operands = {.x = x,
                               .weights = call.get<T>(weights_),
                               .bias = bias_ ? call.in<T>(*bias_) : nullptr,
                               .sums = IsPlanar(output_) ? patches + patches_size_ : y,
                               .row_stride = IsPlanar(output_) ? width * filters : row_step,
                               .lists = lists};
    if (is_depthwise()) {
      SumChannels(operands, piece);
    } else if (patches_abut()) {
      MultiplyInPlace(operands, piece);
    } else {
      for (int64_t g = 0; g < groups_; ++g) SumGroup(operands, piece, g, patches);
    }
    for (int64_t row = 0; row < piece.rows && IsPlanar(output_); ++row) {
      simd_->transpose({width, filters, operands.sums + row * operands.row_stride, filters,
                        y + row * row_step, output_.pixels});
    }
  }

  // With one channel in each group there is no product, and so no patch.
  void SumChannels(const Operands& o, const Piece& piece) const {
    const ops::Slide& along = window_.width;
    int64_t* const pixels = o.lists + along.kernel;
    int64_t* const weights = pixels + window_.taps();
    ForEachRun(piece.columns, o.lists, [&](const Run& run) {
      for (int64_t row = 0; row < piece.rows; ++row) {
        int64_t count = 0;
        ForEachFilterRow(
            RowOf(piece, row), [&](int64_t filter_row, int64_t source, ops::Span /*rows*/) {
              for (const int64_t k : run.taps) {
                pixels[count] = (source * along.out + SourceOf(run.column, k)) * groups_;
                weights[count++] = (filter_row * along.kernel + k) * groups_;
              }
            });
        simd_->sum_rows(
            {.rows = run.length,
             .columns = groups_,
             .terms = {o.x, pixels, count},
             .term_stride = groups_,
             .weights = {o.weights, weights, count},
             .bias = o.bias,
             .to = o.sums + row * o.row_stride + (run.column - piece.columns.begin) * groups_,
             .to_stride = along.stride * groups_});
      }
    });
  }

  Piece RowOf(const Piece& piece, int64_t row) const {
    return {piece.item, piece.z, piece.y + row * window_.height.stride, 1, piece.columns};
  }

  void MultiplyInPlace(const Operands& o, const Piece& piece) const {
    const ops::Slide& along = window_.width;
    const ops::Span read = WindowsOfTap(along, 0, piece.columns);
    for (int64_t row = 0; row < piece.rows; ++row) {
      T* const sums = o.sums + row * o.row_stride;
      const auto start = [&] {
        simd_->sum_rows({piece.columns.size(), filters_, {}, 0, {}, o.bias, sums, filters_});
      };
      bool adds = o.bias != nullptr;
      if (adds) start();
      ForEachFilterRow(RowOf(piece, row),
                       [&](int64_t filter_row, int64_t source, ops::Span /*rows*/) {
                         Multiply(read.size(), o.x + (source * along.out + read.begin) * channels_,
                                  o.weights + filter_row * patch_ * channels_, sums, adds);
                         adds = true;
                       });
      if (!adds) start();
    }
  }

  void SumGroup(const Operands& o, const Piece& piece, int64_t group, T* patches) const {
    const ops::Slide& along = window_.width;
    const ops::Span read =
        piece_width_ == along.in
            ? ops::Span{0, along.out}
            : ops::Span{WindowsOfTap(along, along.kernel - 1, piece.columns).begin,
                        WindowsOfTap(along, 0, piece.columns).end};
    const int64_t row_size = read.size() * patch_;
    bool adds = false;
    ForEachFilterRow(piece, [&](int64_t filter_row, int64_t source, ops::Span rows) {
      if (!adds) {
        std::fill(patches, patches + rows.begin * row_size, T{0});
        std::fill(patches + rows.end * row_size, patches + piece.rows * row_size, T{0});
      }
      Multiply(rows.size() * read.size(),
               o.x + (source * along.out + read.begin) * input_.channels + group * channels_,
               o.weights + (filter_row * groups_ + group) * patch_ * channels_,
               patches + rows.begin * row_size, adds);
      adds = true;
    });
    int64_t* const offsets = o.lists + along.kernel;
    ForEachRun(piece.columns, o.lists, [&](const Run& run) {
      const int64_t count = adds ? std::ssize(run.taps) : 0;
      for (int64_t i = 0; i < count; ++i) {
        offsets[i] =
            (SourceOf(run.column, run.taps[i]) - read.begin) * patch_ + run.taps[i] * filters_;
      }
      T* const first =
          o.sums + (run.column - piece.columns.begin) * output_.channels + group * filters_;
      for (int64_t row = 0; row < piece.rows; ++row) {
        simd_->sum_rows({.rows = run.length,
                         .columns = filters_,
                         .terms = {patches + row * row_size, offsets, count},
                         .term_stride = patch_,
                         .weights = {},
                         .bias = o.bias != nullptr ? o.bias + group * filters_ : nullptr,
                         .to = first + row * o.row_stride,
                         .to_stride = along.stride * output_.channels});
      }
    });
  }

  void Multiply(int64_t pixels, const T* x, const T* panels, T* patches, bool adds) const {
    for (int64_t column = 0; column < patch_; column += multiplier_.panel_width) {
      for (int64_t i = 0; i < pixels; i += ops::kMostPanelRows) {
        multiplier_.multiply({.rows = std::min(ops::kMostPanelRows, pixels - i),
                              .depth = channels_,
                              .columns = std::min(multiplier_.panel_width, patch_ - column),
                              .a = x + i * input_.channels,
                              .a_stride = input_.channels,
                              .panel = panels + column * channels_,
                              .c = patches + i * patch_ + column,
                              .c_stride = patch_,
                              .adds = adds});
      }
    }
  }

  const LineRoutines<T>* simd_ = &ChooseLineRoutines<T>();
  ops::Multiplier<T> multiplier_ = TunedMultiplier<T>();
  ops::Window window_;
  ops::ImageIndex input_;
  ops::ImageIndex output_;
  int64_t batch_;
  int64_t groups_;
  int64_t channels_;  // Of one group, as are the filters.
  int64_t filters_;
  std::optional<int> bias_;
  int64_t patch_;  // Its elements, padded to whole vectors.
  int64_t piece_width_;
  int64_t piece_rows_;
  int64_t bands_;  // Pieces below each other, for each phase of the stride.
  int64_t lists_size_;
  int64_t patches_size_;
  Scratch transposed_;
  Derived weights_;
};

}  // namespace

void AddDeconvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "transposed",
           .types = kAllReals,
           .build = ByRealType<Deconvolution, ops::ConvolutionDesc>,
           .accepts = IsDeconvolution,
           .level = kTunedKernelLevel - 2});
}

}  // namespace opreg::cpu
