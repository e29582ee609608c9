// A convolution of 8-bit tensors, as the same blocked product as one of floats. A word of the
// canvas holds several neighbouring channels, in the form that the dot product takes.
#include <algorithm>

#include "backends/cpu/kernels/canvas.h"
#include "backends/cpu/kernels/integer_terms.h"
#include "backends/cpu/kernels/requantizer.h"
#include "backends/cpu/kernels/row_kernel.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

class QuantizedConvolution {
 public:
  QuantizedConvolution(KernelSetup& setup, const ops::ConvolutionDesc& desc, bool is_by_rows)
      : conv_(WithWiderGroups(FusedConv(setup, desc))),
        joined_(desc.groups / conv_.groups),
        terms_(setup.in(0).dtype, conv_.channels_per_group(), conv_.filters_per_group()),
        canvas_(conv_, terms_.per_word()),
        is_narrow_(canvas_.IsNarrow(terms_.simd())),
        is_ragged_(conv_.channels_per_group() % terms_.per_word() != 0 ||
                   conv_.input.channel_stride != 1),
        is_copy_(is_ragged_ || !terms_.is_data_as_stored() || canvas_.is_padded()),
        copies_each_row_(is_copy_ && is_by_rows && conv_.is_pointwise()),
        gemm_(canvas_.MakeGemm(
            terms_.simd(), RoundUp(conv_.filters_per_group(), terms_.simd().lanes), is_by_rows)),
        requantizer_(setup, desc) {
    if (is_copy_ && !copies_each_row_) {
      copy_ = setup.ReserveScratch(CheckedProduct({conv_.batch, canvas_.item, sizeof(float)}));
    }
    weights_ =
        setup.Repack(Str(conv_.groups, " ", gemm_.packing(), " by ", canvas_.terms, " in ",
                         canvas_.run_length, " of ", terms_.packing()),
                     FusedConv::Params::kWeight,
                     CheckedProduct({conv_.groups, IntegerTerms::PackedSize(gemm_), sizeof(float)}),
                     std::bind_front(&QuantizedConvolution::Pack, *this),
                     std::bind_front(&QuantizedConvolution::Unpack, *this));
  }

  // A row of the canvas, and then the sums or the bytes that such a row is made from.
  int64_t scratch_bytes() const {
    const int64_t sums =
        is_narrow_ ? conv_.window.width.out * conv_.output.channels : gemm_.most_region_size();
    return row_bytes() + std::max(row_bytes(), sums * int64_t{sizeof(float)});
  }
  int64_t cost() const { return conv_.groups * gemm_.pieces() * piece_cost(); }

  void operator()(const KernelCall& call) const {
    Prepare(call);
    if (is_narrow_) {
      const int64_t rows = conv_.batch * conv_.window.height.out;
      return call.ParallelFor(rows, cost() / rows,
                              [&](int64_t begin, int64_t end, std::byte* scratch) {
                                for (int64_t row = begin; row < end; ++row) {
                                  ComputeNarrowRow(call, row, {0, call.out<void>()}, scratch);
                                }
                              });
    }
    call.ParallelFor(conv_.groups * gemm_.pieces(), piece_cost(),
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       RunPieces(call, CanvasOf(call), {0, call.out<void>()}, scratch, begin, end);
                     });
  }

  void Prepare(const KernelCall& call) const {
    if (!is_copy_ || copies_each_row_) return;
    const auto copy = [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t row = begin; row < end; ++row) {
        float* const to = call.get<float>(copy_) + row * canvas_.row;
        const std::optional<int64_t> source = canvas_.SourceOfRow(row);
        source ? CopyRow(call.in<uint8_t>(0) + *source, to, scratch)
               : terms_.WriteZeros(canvas_.row, to);
      }
    };
    call.ParallelFor(canvas_.rows(), canvas_.row / 4, copy);
  }

  // Unless the convolution is pointwise, the input must be the whole image.
  void ComputeRow(const KernelCall& call, const RowCall& at) const {
    const int64_t pixels = conv_.window.width.out;
    if (is_narrow_) return ComputeNarrowRow(call, at.row, {at.row * pixels, at.output}, at.scratch);
    const float* canvas = CanvasOf(call);
    if (conv_.is_pointwise()) {
      const auto* bytes = at.InputRow<uint8_t>(at.row, pixels * conv_.input.channels);
      auto* const copy = reinterpret_cast<float*>(at.scratch);
      if (is_copy_) CopyRow(bytes, copy, at.scratch + row_bytes());
      canvas = is_copy_ ? copy : reinterpret_cast<const float*>(bytes);
    }
    RunPieces(call, canvas, {at.row * pixels, at.output}, at.scratch, 0,
              conv_.groups * gemm_.pieces());
  }

 private:
  // A step in integers may take two or three instructions, and each sum is requantised.
  int64_t piece_cost() const { return 3 * gemm_.piece_cost(); }
  int64_t row_bytes() const { return Aligned(CheckedProduct({canvas_.row, sizeof(float)})); }
  const float* CanvasOf(const KernelCall& call) const {
    return is_copy_ ? call.get<float>(copy_) : call.in<float>(0);
  }

  void ComputeNarrowRow(const KernelCall& call, int64_t row, Requantizer::Output output,
                        std::byte* scratch) const {
    const float* const packed = call.get<float>(weights_);
    NarrowRow located = canvas_.LocateNarrowRow(CanvasOf(call), row);
    located.weights = gemm_.Panels(packed);
    located.bias = IntegerTerms::BiasOf(gemm_, packed);
    located.group_stride = located.bias_stride = IntegerTerms::PackedSize(gemm_);
    located.output = reinterpret_cast<float*>(scratch);
    located.pitch = conv_.output.channels;
    terms_.simd().narrow(located);
    requantizer_.Write(call, {located.output, located.pitch}, output,
                       {row * located.pixels, located.pixels, 0, located.pitch});
  }

  // The canvas of a pointwise convolution starts at the same pixel as the output.
  void RunPieces(const KernelCall& call, const float* canvas, Requantizer::Output output,
                 std::byte* scratch, int64_t begin, int64_t end) const {
    auto* const sums = reinterpret_cast<float*>(scratch + row_bytes());
    const int64_t filters = conv_.filters_per_group();
    const auto locate = [&](int64_t row, int64_t count, int64_t* offsets, uint64_t* /*live_runs*/) {
      canvas_.LocateWindows(output.first_pixel + row, count, offsets);
    };
    const Gemm::LocateRows locate_rows = locate;
    ForEachGroupsPieces(conv_.groups, begin, end, [&](int64_t group, int64_t from, int64_t to) {
      const float* packed = call.get<float>(weights_) + group * IntegerTerms::PackedSize(gemm_);
      const auto write = [&](const Gemm::Region& done) {
        requantizer_.Write(
            call, {sums, done.columns}, output,
            {output.first_pixel + done.first_row, done.rows, group * filters + done.first_column,
             std::min(done.columns, filters - done.first_column)});
      };
      gemm_.StreamPieces({.a = canvas + group * canvas_.group,
                          .a_stride = canvas_.pixel,
                          .packed = packed,
                          .bias = IntegerTerms::BiasOf(gemm_, packed),
                          .c = sums,
                          .locate_rows = conv_.is_pointwise() ? nullptr : &locate_rows},
                         from, to, write);
    });
  }

  // Calls visit(offset of the group, column, first term, offset in the weight) for each tap of each
  // filter. Groups that were joined have zeros for one another's channels.
  template <typename Visitor>
  void ForEachTap(const Visitor& visit) const {
    const int64_t taps = conv_.window.taps();
    const int64_t filters = conv_.filters_per_group();
    for (int64_t f = 0; f < conv_.output.channels; ++f) {
      const int64_t first = f % filters / (filters / joined_) * own_channels();
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t run = tap / canvas_.taps_per_run * canvas_.run_length * terms_.per_word();
        visit(f / filters * IntegerTerms::PackedSize(gemm_), f % filters,
              run + tap % canvas_.taps_per_run * canvas_.terms + first,
              f * own_channels() * taps + tap);
      }
    }
  }
  int64_t own_channels() const { return conv_.channels_per_group() / joined_; }

  void Pack(const void* weight, void* words) const {
    auto* const packed = static_cast<float*>(words);
    for (int64_t g = 0; g < conv_.groups; ++g) {
      terms_.ClearWeights(gemm_, packed + g * IntegerTerms::PackedSize(gemm_));
    }
    ForEachTap([&](int64_t group, int64_t column, int64_t term, int64_t at) {
      terms_.SetWeights(
          gemm_, {static_cast<const int8_t*>(weight) + at, conv_.window.taps(), own_channels()},
          column, term, packed + group);
    });
  }

  void Unpack(const void* packed, void* weight) const {
    ForEachTap([&](int64_t group, int64_t column, int64_t term, int64_t at) {
      const Gemm::Column from = gemm_.ColumnOf(column);
      for (int64_t c = 0; c < own_channels(); ++c) {
        static_cast<int8_t*>(weight)[at + c * conv_.window.taps()] =
            terms_.GetWeight(from, term + c, static_cast<const float*>(packed) + group);
      }
    });
  }

  void CopyRow(const uint8_t* from, float* to, std::byte* scratch) const {
    const int64_t count = canvas_.row * terms_.per_word();
    if (is_ragged_) {
      auto* const bytes = reinterpret_cast<uint8_t*>(scratch);
      std::fill_n(bytes, count, 0);
      Gather(from, bytes + conv_.window.width.pad * canvas_.terms * conv_.groups);
      return terms_.WriteData(bytes, count, to);
    }
    const int64_t padding = conv_.window.width.pad * canvas_.pixel;
    terms_.WriteZeros(padding, to);
    terms_.WriteData(from, count - 2 * padding * terms_.per_word(), to + padding);
    terms_.WriteZeros(padding, to + canvas_.row - padding);
  }

  // Makes a row channels-last, with the canvas's terms for each group. What fills those meets
  // zeros.
  void Gather(const uint8_t* from, uint8_t* bytes) const {
    const int64_t pixels = conv_.window.width.in;
    const int64_t channels = conv_.channels_per_group();
    const int64_t pixel = canvas_.terms * conv_.groups;
    const int64_t step = conv_.input(0, 0, 1);
    const auto plane = [&](int64_t c) { return from + c * conv_.input.channel_stride; };
    if (step == 1 && conv_.groups == 1 && (pixel == 3 || pixel == 4)) {
      return interleave_({plane(0), plane(1 % channels), plane(2 % channels), plane(3 % channels)},
                         pixel, bytes, pixels);
    }
    for (int64_t c = 0; c < conv_.input.channels; ++c) {
      const uint8_t* const source = plane(c);
      uint8_t* const to = bytes + c / channels * canvas_.terms + c % channels;
      for (int64_t x = 0; x < pixels; ++x) to[x * pixel] = source[x * step];
    }
  }

  FusedConv conv_;
  int64_t joined_;  // How many of the node's groups make one of those.
  IntegerTerms terms_;
  Canvas canvas_;
  bool is_narrow_;
  bool is_ragged_;  // The input's bytes are not in the order of the terms.
  bool is_copy_;    // The canvas is not the input itself.
  bool copies_each_row_;
  Gemm gemm_;
  Requantizer requantizer_;
  decltype(ByteRoutines::interleave) interleave_ = ChooseByteRoutines().interleave;
  Scratch copy_;
  Derived weights_;
};

Kernel BuildQuantizedConvolution(KernelSetup& setup, const ops::ConvolutionDesc& desc) {
  QuantizedConvolution conv(setup, desc, false);
  setup.ReserveLaneScratch(conv.scratch_bytes());
  return conv;
}

bool SuitsIntegerGemm(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc) || !desc.levels) return false;
  const FusedConv conv(node, desc);
  return conv.output.channel_stride == 1 && Canvas::IsModest(conv);
}

}  // namespace

RowKernel BuildQuantizedConvolutionRows(KernelSetup& setup) {
  const auto conv = std::make_shared<const QuantizedConvolution>(
      setup, DescriptorOf<ops::ConvolutionDesc>(setup).value(), true);
  return {.down = FusedConv(setup).window.height,
          .cost = conv->cost(),
          .compute = std::bind_front(&QuantizedConvolution::ComputeRow, conv),
          .prepare = std::bind_front(&QuantizedConvolution::Prepare, conv),
          .scratch_bytes = conv->scratch_bytes(),
          .reads_bytes = true};
}

void AddQuantizedConvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(tx, {.name = "int8 gemm",
                                                .types = kFromBytes,
                                                .build = BuildQuantizedConvolution,
                                                .accepts = SuitsIntegerGemm,
                                                .level = kTunedKernelLevel + 10});
}

}  // namespace opreg::cpu
