// A convolution of 8-bit tensors, as the same blocked product as one of floats. A word of the
// canvas holds several neighbouring channels, in the form that the dot product takes.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/kernels/canvas.h"
#include "backends/cpu/kernels/requantizer.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

class QuantizedConvolution {
 public:
  QuantizedConvolution(KernelSetup& setup, const ops::ConvolutionDesc& desc)
      : conv_(setup, desc),
        dtype_(setup.in(0).dtype),
        terms_(dot_->terms_per_word),
        zero_(terms_ == 4 && dtype_ == DType::kInt8 ? 128 : 0),
        canvas_(conv_, CeilDiv(conv_.channels_per_group(), terms_)),
        gemm_(canvas_.MakeGemm(*dot_, false)),
        group_size_(gemm_.packed_size() + RoundUp(conv_.filters_per_group(), 16)),
        requantizer_(setup, desc),
        copy_(setup.ReserveScratch(CheckedProduct({conv_.batch, canvas_.item, sizeof(float)}))) {
    setup.ReserveLaneScratch(gemm_.most_piece_size() * int64_t{sizeof(float)});
    weights_ = setup.Derive(
        Str(conv_.groups, " ", gemm_.packing(), " of ", terms_, " from ", zero_),
        {FusedConv::Params::kWeight}, CheckedProduct({conv_.groups, group_size_, sizeof(float)}),
        [self = *this](std::span<const void* const> inputs, void* packed) {
          self.Pack(static_cast<const int8_t*>(inputs[0]), static_cast<float*>(packed));
        });
  }

  void operator()(const KernelCall& call) const {
    auto* const canvas = call.get<float>(copy_);
    call.ParallelFor(canvas_.rows(), canvas_.row / 4, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        CopyRow(call.in<uint8_t>(0), row, reinterpret_cast<uint8_t*>(canvas + row * canvas_.row));
      }
    });
    const auto locate = [&](int64_t first, int64_t count, int64_t* offsets) {
      canvas_.LocateWindows(first, count, offsets);
    };
    const FunctionRef<void(int64_t, int64_t, int64_t*)> locate_rows = locate;
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const sums = reinterpret_cast<float*>(scratch);
      for (int64_t i = begin; i < end; ++i) {
        // The groups take turns, since their channels share cache lines.
        const int64_t group = i % conv_.groups;
        const float* packed = call.get<float>(weights_) + group * group_size_;
        const Gemm::Region region = gemm_.RunPieceAlone({.a = canvas + group * canvas_.group,
                                                         .packed = packed,
                                                         .bias = packed + gemm_.packed_size(),
                                                         .c = sums,
                                                         .locate_rows = &locate_rows},
                                                        i / conv_.groups);
        requantizer_.Write(call, {sums, region.columns, true}, region.first_row, region.rows,
                           group * conv_.filters_per_group() + region.first_column, region.columns);
      }
    };
    call.ParallelFor(conv_.groups * gemm_.pieces(), gemm_.piece_cost(), run);
  }

 private:
  // For each group: the panels, and then for each filter the sum that `zero_` adds, negated.
  void Pack(const int8_t* weight, float* packed) const {
    const int64_t taps = conv_.window.taps();
    const int64_t channels = conv_.channels_per_group();
    const int64_t filters = conv_.filters_per_group();
    const int bits = static_cast<int>(32 / terms_);
    std::vector<uint32_t> words(filters * canvas_.group * taps);  // (filter, word, tap).
    std::vector<float> matrix(words.size());
    for (int64_t g = 0; g < conv_.groups; ++g, packed += group_size_) {
      std::ranges::fill(words, 0);
      for (int64_t f = 0; f < filters; ++f) {
        const int32_t offset = -zero_ * std::accumulate(weight, weight + channels * taps, 0);
        std::memcpy(packed + gemm_.packed_size() + f, &offset, sizeof offset);
        for (int64_t c = 0; c < channels; ++c) {
          uint32_t* word = &words[(f * canvas_.group + c / terms_) * taps];
          const int shift = static_cast<int>(c % terms_) * bits;
          for (int64_t tap = 0; tap < taps; ++tap) {
            word[tap] |= (static_cast<uint32_t>(*weight++) & ((1U << bits) - 1)) << shift;
          }
        }
      }
      std::memcpy(matrix.data(), words.data(), words.size() * sizeof(float));
      gemm_.Pack({.data = matrix.data(), .taps = taps}, packed);
    }
  }

  void CopyRow(const uint8_t* input, int64_t row, uint8_t* to) const {
    constexpr int64_t kWord = sizeof(float);
    const ops::Slide& along = conv_.window.width;
    const std::optional<int64_t> source = canvas_.SourceOfRow(row);
    const int64_t channels = conv_.channels_per_group();
    const int64_t padding = along.pad * canvas_.pixel * kWord;
    if (source && channels % terms_ == 0 && conv_.input.channel_stride == 1) {
      std::memset(to, zero_, padding);
      write_terms_(input + *source, dtype_, to + padding, along.in * conv_.input.channels);
      std::memset(to + canvas_.row * kWord - padding, zero_, padding);
      return;
    }
    std::memset(to, zero_, canvas_.row * kWord);
    for (int64_t c = 0; source && c < conv_.input.channels; ++c) {
      const uint8_t* from = input + *source + c * conv_.input.channel_stride;
      uint8_t* term =
          to + padding + c / channels * canvas_.group * kWord + c % channels * kWord / terms_;
      const int64_t from_step = conv_.input(0, 0, 1);
      const int64_t step = canvas_.pixel * kWord;
      const bool extends_sign = terms_ == 2 && dtype_ == DType::kInt8;
      for (int64_t x = 0; x < along.in; ++x, from += from_step, term += step) {
        term[0] = *from ^ zero_;
        if (extends_sign) term[1] = *from < 128 ? 0 : 255;
      }
    }
  }

  const GemmRoutines* dot_ = &ChooseByteGemmRoutines();
  FusedConv conv_;
  DType dtype_;
  int64_t terms_;  // In a word.
  int zero_;       // The byte that stands for 0: a dot product of four terms takes unsigned data.
  Canvas canvas_;
  Gemm gemm_;
  int64_t group_size_;  // Of the packed weights.
  Requantizer requantizer_;
  ByteRoutines::WriteTerms write_terms_ =
      terms_ == 2 ? ChooseByteRoutines().widen : ChooseByteRoutines().make_unsigned;
  Scratch copy_;
  Derived weights_;
};

bool SuitsByteGemm(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc) || !desc.levels) return false;
  const FusedConv conv(node, desc);
  return conv.output.channel_stride == 1 && Canvas::IsModest(conv);
}

}  // namespace

void AddQuantizedConvolutionKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "int8 gemm",
           .types = kFromBytes,
           .build = [](KernelSetup& setup,
                       const auto& desc) { return QuantizedConvolution(setup, desc); },
           .accepts = SuitsByteGemm,
           .level = kTunedKernelLevel + 10});
}

}  // namespace opreg::cpu
