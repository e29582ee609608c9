// Any float32 convolution, as a matrix product over a canvas.
#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/canvas.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/precision.h"
#include "backends/cpu/kernels/row_kernel.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

// Rounding a short run, or one for few filters, would take as long as it saves.
bool RoundsOperands(const NodeView& node, const FusedConv& conv) {
  constexpr int64_t kFewest = 16;
  const int64_t run = conv.channels_per_group() * (conv.groups == 1 ? conv.window.width.kernel : 1);
  return run >= kFewest &&
         conv.filters_per_group() >= kFewest * std::min<int64_t>(conv.groups, 2) &&
         MultipliesBfloat16(node, FusedConv::Params::kWeight);
}

// Packing the scale into the weights saves a pass over the sums, but the model must then keep the
// weights twice. Large ones are deep enough for that pass not to count.
bool ScalesSums(const NodeView& node, const FusedConv& conv) {
  constexpr int64_t kFewestWeights = 1 << 17;  // Of a group.
  return node.in(FusedConv::Params::kWeight).shape.size() >= conv.groups * kFewestWeights &&
         conv.filters_per_group() > ChooseGemmRoutines().lanes && !RoundsOperands(node, conv);
}

// Windows overlap, so rounding the image is less work than rounding each of them. But with an odd
// number of channels a word would reach into the next pixel, and might bring in a NaN.
bool RoundsCanvas(const NodeView& node, const FusedConv& conv) {
  return RoundsOperands(node, conv) && conv.window.taps() > 1 && conv.input.channel_stride == 1 &&
         conv.channels_per_group() % 2 == 0;
}

class Convolution {
 public:
  Convolution(KernelSetup& setup, const FusedConv& given, int64_t pitch, bool is_by_rows)
      : conv_(WithWiderGroups(given)),
        joined_(given.groups / conv_.groups),
        pitch_(pitch),
        simd_(&ChooseGemmRoutines(RoundsOperands(setup, given))),
        scales_sums_(ScalesSums(setup, given)),
        rounds_canvas_(RoundsCanvas(setup, given)),
        canvas_(conv_, rounds_canvas_ ? 2 : 1),
        is_narrow_(!conv_.has_residual && canvas_.IsNarrow(*simd_)),
        is_copy_(rounds_canvas_ || canvas_.is_padded() || conv_.input.channel_stride != 1),
        gemm_(canvas_.MakeGemm(*simd_, conv_.filters_per_group(), is_by_rows)) {
    if (is_copy_) {
      copy_ = setup.ReserveScratch(CheckedProduct({conv_.batch, canvas_.item, sizeof(float)}));
    }
    if (scales_sums_) {
      weights_ = RepackFilters(setup, conv_, gemm_);
      return;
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
    if (joined_ == 1) setup.LeaveUnread(FusedConv::Params::kWeight);  // See SeparateGroups.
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
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       RunPieces(call, call.in<float>(0), 0, call.out<float>(), scratch, begin,
                                 end);
                     });
    if (joined_ == 1) return;
    call.ParallelFor(conv_.batch * conv_.output.pixels, conv_.output.channels / 4 + 1,
                     [&](int64_t begin, int64_t end) {
                       SeparateGroups(call, call.in<float>(0), 0, call.out<float>(), begin, end);
                     });
  }

  void Prepare(const KernelCall& call) const {
    if (!is_copy_) return;
    call.ParallelFor(canvas_.rows(), canvas_.row / 4, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        CopyRow(call.in<float>(0), row, call.get<float>(copy_));
      }
    });
  }

  // Unless the convolution is pointwise, the input must be the whole image.
  void ComputeRow(const KernelCall& call, const RowCall& at) const {
    const int64_t row = at.row;
    auto* const output = static_cast<float*>(at.output);
    if (is_narrow_) return ComputeNarrowRow(call, row, output);
    const float* data = at.InputRow<float>(conv_.is_pointwise() ? row : 0, canvas_.row);
    const int64_t pixels = conv_.window.width.out;
    RunPieces(call, data, row * pixels, output, at.scratch, 0, conv_.groups * gemm_.pieces());
    if (joined_ > 1) SeparateGroups(call, data, row * pixels, output, 0, pixels);
  }

  int64_t scratch_bytes() const {
    return scales_sums_ ? gemm_.most_region_size() * sizeof(float) : gemm_.scratch_bytes();
  }
  int64_t cost() const { return conv_.groups * gemm_.pieces() * gemm_.piece_cost(); }

 private:
  void ComputeNarrowRow(const KernelCall& call, int64_t row, float* output) const {
    NarrowRow located =
        canvas_.LocateNarrowRow(is_copy_ ? call.get<float>(copy_) : call.in<float>(0), row);
    located.weights = gemm_.Panels(call.get<float>(weights_));
    located.group_stride = gemm_.packed_size();
    located.bias = call.in<float>(FusedConv::Params::kShift);
    located.bias_stride = simd_->lanes;
    located.activation = conv_.activation;
    located.output = output;
    located.pitch = pitch_;
    simd_->narrow(located);
    if (joined_ == 1) return;
    SeparateGroups(call, call.in<float>(0), row * located.pixels, output, 0, located.pixels);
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
    if (is_copy_) input = call.get<float>(copy_);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      int64_t window = pixel * canvas_.pixel;
      if (!conv_.is_pointwise()) canvas_.LocateWindows(first + pixel, 1, &window);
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
            sum += window[canvas_.OffsetOfTap(z, y, x) + c] * *weight++;
          }
        }
      }
    }
    return sum * call.in<float>(Params::kScale)[filter] + call.in<float>(Params::kShift)[filter];
  }

  // `output` starts at the pixel `first`, and so does the input of a pointwise convolution.
  void RunPieces(const KernelCall& call, const float* input, int64_t first, float* output,
                 std::byte* scratch, int64_t begin, int64_t end) const {
    if (is_copy_) input = call.get<float>(copy_);
    const auto locate = [&](int64_t row, int64_t count, int64_t* offsets, uint64_t* live_runs) {
      canvas_.LocateWindows(first + row, count, offsets, live_runs);
    };
    const Gemm::LocateRows locate_rows = locate;
    const auto run = [&](int64_t g, int64_t first_piece, int64_t end_piece) {
      const int64_t filter = g * conv_.filters_per_group();
      const float* const shift = call.in<float>(FusedConv::Params::kShift) + filter;
      Gemm::Operands o = {.a = input + g * canvas_.group,
                          .a_stride = canvas_.pixel,
                          .packed = call.get<float>(weights_) + g * gemm_.packed_size(),
                          .locate_rows = conv_.is_pointwise() ? nullptr : &locate_rows,
                          .has_dead_runs = canvas_.CanSkipPadding()};
      if (scales_sums_) {
        o.c = reinterpret_cast<float*>(scratch);
        return gemm_.StreamPieces(o, first_piece, end_piece, [&](const Gemm::Region& done) {
          const int64_t corner = done.first_row * pitch_ + filter + done.first_column;
          blocks_->scale_shift(
              {done.rows, done.columns, o.c, done.columns, output + corner, pitch_},
              call.in<float>(FusedConv::Params::kScale) + filter + done.first_column,
              shift + done.first_column, FusedConv::Residual(call, first * pitch_ + corner),
              conv_.activation);
        });
      }
      o.bias = shift;
      o.addend = FusedConv::Residual(call, first * pitch_ + filter);
      o.activation = conv_.activation;
      o.c = output + filter;
      o.c_stride = pitch_;
      o.scratch = scratch;
      gemm_.RunPieces(o, first_piece, end_piece);
    };
    ForEachGroupsPieces(conv_.groups, begin, end, run);
  }

  // Writes one row of the canvas, counted through all planes and items.
  void CopyRow(const float* input, int64_t row, float* canvas) const {
    const ops::Window& w = conv_.window;
    const std::optional<int64_t> source = canvas_.SourceOfRow(row);
    float* to = canvas + row * canvas_.row;
    if (!source) {
      std::fill_n(to, canvas_.row, 0);
      return;
    }
    const float* from = input + *source;
    const int64_t channels = canvas_.pixel;  // In words.
    to = std::fill_n(to, w.width.pad * channels, 0);
    if (rounds_canvas_) {
      simd_->round(from, w.width.in * conv_.input.channels, to);
    } else if (conv_.input.channel_stride == 1) {
      std::copy_n(from, w.width.in * channels, to);
    } else {
      blocks_->transpose({channels, w.width.in, from, conv_.input.channel_stride, to, channels},
                         nullptr);
    }
    std::fill_n(to + w.width.in * channels, w.width.pad * channels, 0);
  }

  FusedConv conv_;
  int64_t joined_;  // How many of the node's groups make one of those.
  int64_t pitch_;
  const GemmRoutines* simd_;
  bool scales_sums_;
  bool rounds_canvas_;
  Canvas canvas_;
  bool is_narrow_;
  bool is_copy_;  // The canvas is not the input itself.
  Gemm gemm_;
  const BlockRoutines* blocks_ = &ChooseBlockRoutines();
  Scratch copy_;
  Derived weights_;
};

bool SuitsGemm(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc)) return false;
  const FusedConv conv(node, desc);
  return conv.output.channel_stride == 1 && Canvas::IsModest(conv);
}

}  // namespace

Kernel BuildDirect(KernelSetup& setup, int64_t pitch) {
  Convolution conv(setup, FusedConv(setup), pitch, false);
  setup.ReserveLaneScratch(conv.scratch_bytes());
  return conv;
}

RowKernel BuildConvolutionRows(KernelSetup& setup) {
  const FusedConv sizes(setup);
  const auto conv = std::make_shared<const Convolution>(setup, sizes, sizes.output.channels, true);
  return {sizes.window.height, conv->cost(), std::bind_front(&Convolution::ComputeRow, conv),
          std::bind_front(&Convolution::Prepare, conv), conv->scratch_bytes()};
}

void AddConvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx,
      {.name = "gemm", .types = kAllFloat32, .build = Densely<BuildDirect>, .accepts = SuitsGemm});
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "bf16 gemm",
           .types = kAllFloat32,
           .build = Densely<BuildDirect>,
           .accepts =
               [](const NodeView& node, const auto& desc) {
                 return SuitsGemm(node, desc) && RoundsOperands(node, FusedConv(node, desc));
               },
           .level = kTunedKernelLevel + 1});
}

}  // namespace opreg::cpu
