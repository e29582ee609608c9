// Convolution with one filter for each channel.
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/row_kernel.h"
#include "base/integers.h"

namespace opreg::cpu {
namespace {

bool IsDepthwise(const NodeView& node, const ops::ConvolutionDesc& desc) {
  if (!FusedConv::Fits(desc)) return false;
  const FusedConv conv(node, desc);
  return conv.groups == conv.input.channels && conv.groups == conv.output.channels &&
         conv.is_channels_last() && conv.is_flat();
}

}  // namespace

RowKernel BuildDepthwiseRows(KernelSetup& setup) {
  const FusedConv conv(setup);
  const int64_t channels = conv.groups;
  const int64_t taps = conv.window.taps();
  constexpr int64_t kGroup = DepthwiseRow::kGroup;
  const int64_t groups = CeilDiv(channels, kGroup);
  const bool repeats_last = channels > kGroup && channels % kGroup != 0;
  const auto pack = [=](const float* weight, const float* scale, float* packed) {
    for (int64_t group = 0; group < groups + (repeats_last ? 1 : 0); ++group) {
      const int64_t first = group < groups ? group * kGroup : channels - kGroup;
      for (int64_t c = first; c < std::min(first + kGroup, channels); ++c) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          packed[(group * taps + tap) * kGroup + c - first] = weight[c * taps + tap] * scale[c];
        }
      }
    }
  };
  const Derived weights =
      FusedConv::PackWeights(setup, "group, tap, channel", (groups + 1) * taps * kGroup, pack);
  const ops::Window& w = conv.window;
  const int64_t row_size = w.width.out * channels;
  return {w.height, row_size * taps / 8,
          [=, convolve = ChooseWindowRoutines().depthwise](const KernelCall& call, ImageRows input,
                                                           int64_t row, float* output) {
            const int64_t first_tap =
                std::min(w.height.Taps(row % w.height.out).begin, w.height.kernel);
            convolve({LocateWindowRow(w, channels, input, row, output),
                      call.get<float>(weights) + first_tap * w.width.kernel * kGroup, taps * kGroup,
                      call.in<float>(FusedConv::Params::kShift),
                      FusedConv::Residual(call, row * row_size), conv.activation});
          }};
}

void AddDepthwiseKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "depthwise",
           .types = kAllFloat32,
           .build = ByRows<BuildDepthwiseRows, ops::ConvolutionDesc>,
           .accepts = IsDepthwise,
           .level = kTunedKernelLevel + 2});
}

}  // namespace opreg::cpu
