// Any convolution as a matrix product whose rows are output pixels. The windows are not copied out:
// channels-last, a window is a few contiguous runs of the input, and the micro-kernel reads those.
#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/row_kernel.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

using ops::Slide;

int64_t Padded(const Slide& slide) { return slide.in + 2 * slide.pad; }

// The input as the product reads it: channels-last, with its padding written out.
struct Canvas {
  explicit Canvas(const FusedConv& conv)
      : pixel(conv.input.channels),
        row(pixel * Padded(conv.window.width)),
        plane(row * Padded(conv.window.height)),
        item(plane * Padded(conv.window.depth)),
        is_copy(item != conv.input.channels * conv.input.pixels || conv.input.channel_stride != 1) {
  }

  int64_t OffsetOfTap(const ops::Window& w, int64_t z, int64_t y, int64_t x) const {
    return z * w.depth.dilate * plane + y * w.height.dilate * row + x * w.width.dilate * pixel;
  }

  // Strides.
  int64_t pixel;
  int64_t row;
  int64_t plane;
  int64_t item;
  bool is_copy;
};

// Padding that dwarfs both the input and the output, as a huge dilation has, is not worth writing.
bool HasModestCanvas(const FusedConv& conv) {
  const ops::Window& w = conv.window;
  const double pixels = 1.0 * Padded(w.depth) * Padded(w.height) * Padded(w.width);
  return pixels <= 16.0 * std::max(w.in_pixels(), w.out_pixels()) + 8192;
}

// Groups with fewer filters than a vector has lanes are joined, as many as fit.
FusedConv WithWiderGroups(FusedConv conv) {
  int64_t count = ChooseGemmRoutines().lanes / conv.filters_per_group();
  while (count > 1 && conv.groups % count != 0) --count;
  conv.groups /= std::max<int64_t>(count, 1);
  return conv;
}

// Such groups have a routine of their own. It reads the weights as a Gemm packs one panel.
bool IsNarrow(const FusedConv& conv) {
  const Slide& along = conv.window.width;
  return conv.groups > 1 && conv.filters_per_group() == ChooseGemmRoutines().lanes &&
         conv.is_flat() && along.kernel == NarrowRow::kKernel && along.stride == 1 &&
         along.dilate == 1 && along.out >= NarrowRow::kFewestPixels && !conv.has_residual;
}

Gemm MakeGemm(const FusedConv& conv, const Canvas& canvas, bool is_by_rows) {
  const ops::Window& w = conv.window;
  // Without groups or dilation, the taps of one row of the window follow each other.
  const int64_t taps_per_run = conv.groups == 1 && w.width.dilate == 1 ? w.width.kernel : 1;
  std::vector<int64_t> runs;
  for (int64_t z = 0; z < w.depth.kernel; ++z) {
    for (int64_t y = 0; y < w.height.kernel; ++y) {
      for (int64_t x = 0; x < w.width.kernel; x += taps_per_run) {
        runs.push_back(canvas.OffsetOfTap(w, z, y, x));
      }
    }
  }
  return {is_by_rows ? w.width.out : conv.batch * conv.output.pixels, conv.filters_per_group(),
          std::move(runs), taps_per_run * conv.channels_per_group(), is_by_rows};
}

class Convolution {
 public:
  Convolution(KernelSetup& setup, const FusedConv& given, int64_t pitch, bool is_by_rows)
      : conv_(WithWiderGroups(given)),
        joined_(given.groups / conv_.groups),
        pitch_(pitch),
        is_narrow_(IsNarrow(conv_)),
        canvas_(conv_),
        gemm_(MakeGemm(conv_, canvas_, is_by_rows)) {
    if (canvas_.is_copy) {
      copy_ = setup.ReserveScratch(CheckedProduct({conv_.batch, canvas_.item, sizeof(float)}));
    }
    const auto pack = [conv = conv_, gemm = gemm_, joined = joined_](
                          const float* weight, const float* scale, float* packed) {
      const int64_t filters = conv.filters_per_group();
      const int64_t depth = conv.channels_per_group() / joined * conv.window.taps();
      for (int64_t g = 0; g < conv.groups; ++g, packed += gemm.packed_size()) {
        const Gemm::Matrix group = {weight + g * filters * depth, scale + g * filters,
                                    conv.window.taps()};
        joined == 1 ? gemm.Pack(group, packed) : gemm.PackDiagonal(group, joined, packed);
      }
    };
    weights_ = FusedConv::PackWeights(setup, Str(conv_.groups, " ", gemm_.packing()),
                                      conv_.groups * gemm_.packed_size(), pack);
  }

  void operator()(const KernelCall& call) const {
    Prepare(call);
    if (is_narrow_) {
      const int64_t rows = conv_.batch * conv_.window.height.out;
      const int64_t row_size = conv_.window.width.out * pitch_;
      return call.ParallelFor(rows, cost() / rows, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          ComputeNarrowRow(call, row, call.out<float>() + row * row_size);
        }
      });
    }
    call.ParallelFor(conv_.groups * gemm_.pieces(), gemm_.piece_cost(),
                     [&](int64_t begin, int64_t end) {
                       RunPieces(call, call.in<float>(0), 0, call.out<float>(), begin, end);
                     });
    if (joined_ == 1) return;
    call.ParallelFor(conv_.batch * conv_.output.pixels, conv_.output.channels / 4 + 1,
                     [&](int64_t begin, int64_t end) {
                       SeparateGroups(call, call.in<float>(0), 0, call.out<float>(), begin, end);
                     });
  }

  void Prepare(const KernelCall& call) const {
    if (!canvas_.is_copy) return;
    const int64_t rows = conv_.batch * canvas_.item / canvas_.row;
    call.ParallelFor(rows, canvas_.row / 4, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        CopyRow(call.in<float>(0), row, call.get<float>(copy_));
      }
    });
  }

  // Unless the convolution is pointwise, `input` must be the whole image.
  void ComputeRow(const KernelCall& call, ImageRows input, int64_t row, float* output) const {
    if (is_narrow_) return ComputeNarrowRow(call, row, output);
    const float* data = input.data + (conv_.is_pointwise() ? row % input.count * canvas_.row : 0);
    const int64_t pixels = conv_.window.width.out;
    RunPieces(call, data, row * pixels, output, 0, conv_.groups * gemm_.pieces());
    if (joined_ > 1) SeparateGroups(call, data, row * pixels, output, 0, pixels);
  }

  int64_t cost() const { return conv_.groups * gemm_.pieces() * gemm_.piece_cost(); }

 private:
  void ComputeNarrowRow(const KernelCall& call, int64_t row, float* output) const {
    const ops::Window& w = conv_.window;
    int64_t first = 0;
    LocateWindows(row * w.width.out, 1, &first);
    windows_->narrow(
        {.pixels = w.width.out,
         .rows = w.height.kernel,
         .groups = conv_.groups,
         .channels = conv_.channels_per_group(),
         .input = (canvas_.is_copy ? call.get<float>(copy_) : call.in<float>(0)) + first,
         .row_stride = w.height.dilate * canvas_.row,
         .weights = gemm_.Panels(call.get<float>(weights_)),
         .group_stride = gemm_.packed_size(),
         .bias = call.in<float>(FusedConv::Params::kShift),
         .activation = conv_.activation,
         .output = output,
         .pitch = pitch_});
    if (joined_ == 1) return;
    SeparateGroups(call, call.in<float>(0), row * w.width.out, output, 0, w.width.out);
  }

  // Joined groups multiply one another's channels by 0, which gives NaN for an input that is not
  // finite. So each NaN among the pixels [begin, end) is summed again from its own group alone.
  // The other arguments are those of RunPieces.
  void SeparateGroups(const KernelCall& call, const float* input, int64_t first, float* output,
                      int64_t begin, int64_t end) const {
    const int64_t filters = conv_.output.channels;
    if (blocks_->is_finite({end - begin, filters, output + begin * pitch_, pitch_, nullptr, 0})) {
      return;
    }
    if (canvas_.is_copy) input = call.get<float>(copy_);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      int64_t window = pixel * canvas_.pixel;
      if (!conv_.is_pointwise()) LocateWindows(first + pixel, 1, &window);
      const float* residual = FusedConv::Residual(call, (first + pixel) * pitch_);
      for (int64_t f = 0; f < filters; ++f) {
        float& y = output[pixel * pitch_ + f];
        if (!std::isnan(y)) continue;
        y = conv_.activation(SumWindow(call, input + window, f) + (residual ? residual[f] : 0));
      }
    }
  }

  float SumWindow(const KernelCall& call, const float* window, int64_t filter) const {
    using Params = FusedConv::Params;
    const ops::Window& w = conv_.window;
    const int64_t channels = conv_.channels_per_group() / joined_;
    const float* weight = call.in<float>(Params::kWeight) + filter * channels * w.taps();
    window += filter / (conv_.filters_per_group() / joined_) * channels;
    float sum = 0;
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t z = 0; z < w.depth.kernel; ++z) {
        for (int64_t y = 0; y < w.height.kernel; ++y) {
          for (int64_t x = 0; x < w.width.kernel; ++x) {
            sum += window[canvas_.OffsetOfTap(w, z, y, x) + c] * *weight++;
          }
        }
      }
    }
    return sum * call.in<float>(Params::kScale)[filter] + call.in<float>(Params::kShift)[filter];
  }

  // `output` starts at the pixel `first`, and so does the input of a pointwise convolution.
  void RunPieces(const KernelCall& call, const float* input, int64_t first, float* output,
                 int64_t begin, int64_t end) const {
    if (canvas_.is_copy) input = call.get<float>(copy_);
    const auto locate = [&](int64_t row, int64_t count, int64_t* offsets) {
      LocateWindows(first + row, count, offsets);
    };
    const FunctionRef<void(int64_t, int64_t, int64_t*)> locate_rows = locate;
    const auto run = [&](int64_t g, int64_t first_piece, int64_t end_piece) {
      const int64_t filter = g * conv_.filters_per_group();
      gemm_.RunPieces({.a = input + g * conv_.channels_per_group(),
                       .a_stride = canvas_.pixel,
                       .packed = call.get<float>(weights_) + g * gemm_.packed_size(),
                       .bias = call.in<float>(FusedConv::Params::kShift) + filter,
                       .addend = FusedConv::Residual(call, first * pitch_ + filter),
                       .activation = conv_.activation,
                       .c = output + filter,
                       .c_stride = pitch_,
                       .locate_rows = conv_.is_pointwise() ? nullptr : &locate_rows},
                      first_piece, end_piece);
    };
    if (conv_.groups == 1) return run(0, begin, end);
    // The groups take turns, since their channels share cache lines.
    for (int64_t i = begin; i < end; ++i)
      run(i % conv_.groups, i / conv_.groups, i / conv_.groups + 1);
  }

  // Writes one row of the canvas, counted through all planes and items.
  void CopyRow(const float* input, int64_t row, float* canvas) const {
    const ops::Window& w = conv_.window;
    const int64_t y = row % Padded(w.height) - w.height.pad;
    const int64_t z = row / Padded(w.height) % Padded(w.depth) - w.depth.pad;
    float* to = canvas + row * canvas_.row;
    if (y < 0 || y >= w.height.in || z < 0 || z >= w.depth.in) {
      std::fill_n(to, canvas_.row, 0);
      return;
    }
    const int64_t item = row / Padded(w.height) / Padded(w.depth);
    const float* from = input + conv_.input(item, 0, (z * w.height.in + y) * w.width.in);
    const int64_t channels = canvas_.pixel;
    to = std::fill_n(to, w.width.pad * channels, 0);
    if (conv_.input.channel_stride == 1) {
      std::copy_n(from, w.width.in * channels, to);
    } else {
      blocks_->transpose({channels, w.width.in, from, conv_.input.channel_stride, to, channels},
                         nullptr);
    }
    std::fill_n(to + w.width.in * channels, w.width.pad * channels, 0);
  }

  // Where on the canvas the windows of some consecutive output pixels start.
  void LocateWindows(int64_t first, int64_t count, int64_t* offsets) const {
    const ops::Window& w = conv_.window;
    for (int64_t row = first / w.width.out, x = first % w.width.out; count > 0; ++row, x = 0) {
      const int64_t plane = row / w.height.out;
      const int64_t start = plane / w.depth.out * canvas_.item +
                            plane % w.depth.out * w.depth.stride * canvas_.plane +
                            row % w.height.out * w.height.stride * canvas_.row;
      for (; x < w.width.out && count > 0; ++x, --count) {
        *offsets++ = start + x * w.width.stride * canvas_.pixel;
      }
    }
  }

  FusedConv conv_;
  int64_t joined_;  // How many of the node's groups make one of those.
  int64_t pitch_;
  bool is_narrow_;
  Canvas canvas_;
  Gemm gemm_;
  const BlockRoutines* blocks_ = &ChooseBlockRoutines();
  const WindowRoutines* windows_ = &ChooseWindowRoutines();
  Scratch copy_;
  Derived weights_;
};

bool SuitsGemm(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc)) return false;
  const FusedConv conv(node, desc);
  return conv.output.channel_stride == 1 && HasModestCanvas(conv);
}

}  // namespace

Kernel BuildDirect(KernelSetup& setup, int64_t pitch) {
  return Convolution(setup, FusedConv(setup), pitch, false);
}

RowKernel BuildConvolutionRows(KernelSetup& setup) {
  const FusedConv sizes(setup);
  const auto conv = std::make_shared<const Convolution>(setup, sizes, sizes.output.channels, true);
  return {sizes.window.height, conv->cost(), std::bind_front(&Convolution::ComputeRow, conv),
          std::bind_front(&Convolution::Prepare, conv)};
}

void AddConvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx,
      {.name = "gemm", .types = kAllFloat32, .build = Densely<BuildDirect>, .accepts = SuitsGemm});
}

}  // namespace opreg::cpu
