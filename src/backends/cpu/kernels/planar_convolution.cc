// Convolution with channels first, whose vectors hold neighbouring pixels. That suits float32
// images with very few channels, and float64, which is neither fused nor transposed.
#include <algorithm>

#include "backends/cpu/kernels/canvas.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "base/integers.h"
#include "base/vector_loop.h"

namespace opreg::cpu {
namespace {

bool IsPlanarConvolution(const NodeView& node, const ops::ConvolutionDesc& desc) {
  return !desc.is_transposed && !desc.input_layout.channels_last() &&
         !desc.output_layout.channels_last() && !desc.weight_layout.channels_last() &&
         Canvas::IsModest(FusedConv(node, desc));
}

// Few enough that each thread gets some strips, and that the panels of one stay in the cache.
int64_t StripPixels(int64_t pixels, int64_t depth) {
  constexpr int64_t kMostPixels = 64;
  constexpr int64_t kFewestStrips = 8;
  constexpr int64_t kMostElements = 1 << 14;
  return std::clamp<int64_t>(std::min(pixels / kFewestStrips, kMostElements / (depth + 1)), 1,
                             kMostPixels);
}

template <typename T>
class PlanarConvolution {
 public:
  PlanarConvolution(KernelSetup& setup, const ops::ConvolutionDesc& desc)
      : desc_(desc), conv_(setup, desc) {
    const ops::Window& w = conv_.window;
    row_ = w.width.in + 2 * w.width.pad;
    plane_ = row_ * (w.height.in + 2 * w.height.pad);
    channel_ = plane_ * (w.depth.in + 2 * w.depth.pad);
    if (is_padded()) {
      padded_ = setup.ReserveScratch(
          CheckedProduct({conv_.batch, conv_.input.channels, channel_, sizeof(T)}));
    }
    for (int64_t c = 0; c < conv_.channels_per_group(); ++c) {
      for (int64_t tap = 0; tap < w.taps(); ++tap) {
        taps_.push_back(c * channel_ +
                        tap / w.width.kernel / w.height.kernel * w.depth.dilate * plane_ +
                        tap / w.width.kernel % w.height.kernel * w.height.dilate * row_ +
                        tap % w.width.kernel * w.width.dilate);
      }
    }
    constexpr int64_t kMostLoneFilters = 4;
    is_by_rows_ = conv_.filters_per_group() <= kMostLoneFilters && w.width.stride <= 2;
    const int64_t depth = std::ssize(taps_);
    strip_ = RoundUp(StripPixels(conv_.output.pixels, depth), multiplier_.panel_width);
    setup.ReserveLaneScratch(
        is_by_rows_ ? CheckedProduct({row_, sizeof(T)})
                    : CheckedProduct({depth + ops::kMostPanelRows, strip_, sizeof(T)}) +
                          multiplier_.panel_width * int64_t{sizeof(int64_t)});
  }

  void operator()(const KernelCall& call) const {
    const T* x = is_padded() ? Pad(call) : call.in<T>(0);
    is_by_rows_ ? CombineRows(call, x) : MultiplyPanels(call, x);
  }

 private:
  bool is_padded() const { return channel_ != conv_.input.pixels; }

  const T* Pad(const KernelCall& call) const {
    const ops::Window& w = conv_.window;
    T* const padded = call.get<T>(padded_);
    call.ParallelFor(conv_.batch * conv_.input.channels, channel_, [&](int64_t begin, int64_t end) {
      const T* from = call.in<T>(0) + begin * conv_.input.pixels;
      for (T* channel = padded + begin * channel_; channel < padded + end * channel_;
           channel += channel_) {
        std::fill_n(channel, channel_, T{0});
        for (int64_t z = w.depth.pad; z < w.depth.pad + w.depth.in; ++z) {
          for (int64_t y = w.height.pad; y < w.height.pad + w.height.in; ++y, from += w.width.in) {
            std::copy_n(from, w.width.in, channel + z * plane_ + y * row_ + w.width.pad);
          }
        }
      }
    });
    return padded;
  }

  // Of the first window in a row of the output, which is counted through the depth.
  int64_t StartOfRow(int64_t row) const {
    const ops::Window& w = conv_.window;
    return row / w.height.out * w.depth.stride * plane_ +
           row % w.height.out * w.height.stride * row_;
  }

  // From some sums of a filter to the output, from element `at` on. The sums are overwritten.
  void Finish(const KernelCall& call, int64_t filter, T* sums, int64_t at, int64_t count) const {
    const T scale = desc_.scale ? call.in<T>(*desc_.scale)[filter] : 1;
    const T shift = desc_.shift ? call.in<T>(*desc_.shift)[filter] : 0;
    T* y = call.out<T>() + at;
    if (!desc_.residual) return simd_->activate(sums, scale, shift, desc_.activation, y, count);
    const T* residual = call.in<T>(*desc_.residual) + at;
    SetEach(sums, count, [=](int64_t i) { return sums[i] * scale + shift + residual[i]; });
    simd_->activate(sums, 1, 0, desc_.activation, y, count);
  }

  // With few filters, a row of the output is a weighted sum of rows of the input.
  void CombineRows(const KernelCall& call, const T* x) const {
    const ops::Slide& along = conv_.window.width;
    const int64_t rows = conv_.output.pixels / along.out;
    const int64_t filters = conv_.filters_per_group();
    const int64_t depth = std::ssize(taps_);
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const sums = reinterpret_cast<T*>(scratch);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t group = i / rows;  // Counted through the batch.
        const T* windows = x + group * conv_.channels_per_group() * channel_ + StartOfRow(i % rows);
        for (int64_t f = 0, filter = group % conv_.groups * filters; f < filters; ++f, ++filter) {
          simd_->combine({windows, taps_.data(), depth}, call.in<T>(1) + filter * depth, nullptr,
                         sums, (along.out - 1) * along.stride + 1);
          for (int64_t j = 1; j < along.out && along.stride > 1; ++j)
            sums[j] = sums[j * along.stride];
          Finish(call, filter, sums, ((group * filters + f) * rows + i % rows) * along.out,
                 along.out);
        }
      }
    };
    call.ParallelFor(conv_.batch * conv_.groups * rows, filters * along.out * (1 + depth / 4), run);
  }

  // Otherwise the filters, as they lie, multiply panels whose columns are windows. The output is
  // written a strip of several panels at a time, since one is only a cache line wide.
  void MultiplyPanels(const KernelCall& call, const T* x) const {
    const int64_t width = multiplier_.panel_width;
    const int64_t pixels = conv_.output.pixels;
    const int64_t strips = CeilDiv(pixels, strip_);
    const int64_t filters = conv_.filters_per_group();
    const int64_t depth = std::ssize(taps_);
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const panels = reinterpret_cast<T*>(scratch);
      T* const sums = panels + depth * strip_;
      auto* const starts = reinterpret_cast<int64_t*>(sums + ops::kMostPanelRows * strip_);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t group = i / strips;
        const int64_t first = i % strips * strip_;
        const int64_t count = std::min(strip_, pixels - first);
        const T* const image = x + group * conv_.channels_per_group() * channel_;
        for (int64_t j = 0; j < count; j += width) {
          PackWindows(image, first + j, starts, panels + j * depth);
        }
        for (int64_t f = 0; f < filters; f += ops::kMostPanelRows) {
          const int64_t filter = group % conv_.groups * filters + f;
          const int64_t rows = std::min(ops::kMostPanelRows, filters - f);
          for (int64_t j = 0; j < count; j += width) {
            multiplier_.multiply({rows, depth, width, call.in<T>(1) + filter * depth, depth,
                                  panels + j * depth, sums + j, strip_});
          }
          for (int64_t row = 0; row < rows; ++row) {
            Finish(call, filter + row, sums + row * strip_,
                   (group * filters + f + row) * pixels + first, count);
          }
        }
      }
    };
    call.ParallelFor(conv_.batch * conv_.groups * strips, (1 + filters / 4) * depth * strip_, run);
  }

  // Columns beyond the last window repeat it.
  void PackWindows(const T* x, int64_t first, int64_t* starts, T* panel) const {
    const ops::Slide& along = conv_.window.width;
    const int64_t width = multiplier_.panel_width;
    bool are_adjacent = true;
    for (int64_t j = 0; j < width; ++j) {
      const int64_t pixel = std::min(first + j, conv_.output.pixels - 1);
      starts[j] = StartOfRow(pixel / along.out) + pixel % along.out * along.stride;
      are_adjacent = are_adjacent && starts[j] == starts[0] + j;
    }
    for (const int64_t tap : taps_) {
      if (are_adjacent) {
        SetEach(panel, width, [from = x + tap + starts[0]](int64_t j) { return from[j]; });
      } else {
        for (int64_t j = 0; j < width; ++j) panel[j] = x[tap + starts[j]];
      }
      panel += width;
    }
  }

  ops::ConvolutionDesc desc_;
  FusedConv conv_;
  const LineRoutines<T>* simd_ = &ChooseLineRoutines<T>();
  ops::Multiplier<T> multiplier_ = TunedMultiplier<T>();
  // Strides of the input with its padding.
  int64_t row_;
  int64_t plane_;
  int64_t channel_;
  Scratch padded_;
  std::vector<int64_t> taps_;  // From the start of a window, in the order of a filter's weights.
  bool is_by_rows_;
  int64_t strip_;  // In pixels, a multiple of a panel's width.
};

}  // namespace

void AddPlanarConvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "planar",
           .types = kAllReals,
           .build = ByRealType<PlanarConvolution, ops::ConvolutionDesc>,
           .accepts = IsPlanarConvolution,
           .level = kTunedKernelLevel - 1});
}

}  // namespace opreg::cpu
