// Convolution with one filter for each channel.
#include "backends/cpu/fused_conv.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/window_row.h"

namespace opreg::cpu {
namespace {

bool IsDepthwise(const NodeView& node) {
  const FusedConv conv(node);
  return conv.groups == conv.input.channels && conv.groups == conv.output.channels &&
         conv.is_channels_last() && conv.is_flat();
}

Kernel BuildDepthwise(KernelSetup& setup) {
  const FusedConv conv(setup);
  const int64_t channels = conv.groups;
  const int64_t taps = conv.window.taps();
  const Derived weights =
      FusedConv::PackWeights(setup, "tap, channel", taps * channels,
                             [=](const float* weight, const float* scale, float* packed) {
                               for (int64_t c = 0; c < channels; ++c) {
                                 for (int64_t tap = 0; tap < taps; ++tap) {
                                   packed[tap * channels + c] = weight[c * taps + tap] * scale[c];
                                 }
                               }
                             });
  return [=, convolve = ChooseWindowRoutines().depthwise](const KernelCall& call) {
    const ops::Window& w = conv.window;
    const int64_t row_size = w.width.out * channels;
    call.ParallelFor(conv.batch * w.height.out, row_size * taps / 8,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t row = begin; row < end; ++row) {
                         const int64_t first_tap =
                             std::min(w.height.Taps(row % w.height.out).begin, w.height.kernel);
                         convolve({LocateRow(call, w, channels, row),
                                   call.get<float>(weights) + first_tap * w.width.kernel * channels,
                                   call.in<float>(FusedConv::Params::kShift),
                                   FusedConv::Residual(call, row * row_size), conv.clamp});
                       }
                     });
  };
}

}  // namespace

void RegisterDepthwise(Transaction& tx) {
  AddKernel(tx, "_opreg_conv", {"depthwise", BuildDepthwise, IsDepthwise, 2});
}

}  // namespace opreg::cpu
