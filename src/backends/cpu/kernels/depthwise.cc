// Convolution with one filter for each channel.
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/requantizer.h"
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

constexpr int64_t kGroup = DepthwiseRow::kGroup;

int64_t PackedDepthwiseSize(const FusedConv& conv) {
  return (CeilDiv(conv.groups, kGroup) + 1) * conv.window.taps() * kGroup;
}

// In the order of DepthwiseRow::weights. `scale` may be null.
template <typename T>
void PackDepthwise(const FusedConv& conv, const T* weight, const float* scale, float* packed) {
  const int64_t channels = conv.groups;
  const int64_t taps = conv.window.taps();
  const int64_t groups = CeilDiv(channels, kGroup);
  const bool repeats_last = channels > kGroup && channels % kGroup != 0;
  for (int64_t group = 0; group < groups + (repeats_last ? 1 : 0); ++group) {
    const int64_t first = group < groups ? group * kGroup : channels - kGroup;
    for (int64_t c = first; c < std::min(first + kGroup, channels); ++c) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        packed[(group * taps + tap) * kGroup + c - first] =
            static_cast<float>(weight[c * taps + tap]) * (scale != nullptr ? scale[c] : 1);
      }
    }
  }
}

// One row of the output, with no residual and no activation.
DepthwiseRow LocateDepthwiseRow(const FusedConv& conv, ImageRows input, int64_t row,
                                const float* packed, const float* bias, float* output) {
  const ops::Window& w = conv.window;
  const int64_t first_tap = std::min(w.height.Taps(row % w.height.out).begin, w.height.kernel);
  return {LocateWindowRow(w, conv.groups, input, row, output),
          packed + first_tap * w.width.kernel * kGroup,
          w.taps() * kGroup,
          bias,
          nullptr,
          {}};
}

// A dot product instruction has nothing to sum here, as each channel is alone. Floats hold these
// sums exactly, so the float routine runs on a ring of the latest rows, converted as they come.
Kernel BuildQuantizedDepthwise(KernelSetup& setup, const ops::ConvolutionDesc& desc) {
  const FusedConv conv(setup, desc);
  const int64_t size = PackedDepthwiseSize(conv);
  const Derived weights =
      setup.Derive("group, tap, channel; zeros", {FusedConv::Params::kWeight},
                   (size + conv.groups) * int64_t{sizeof(float)},
                   [conv, size](std::span<const void* const> inputs, void* packed) {
                     PackDepthwise(conv, static_cast<const int8_t*>(inputs[0]), nullptr,
                                   static_cast<float*>(packed));
                     std::fill_n(static_cast<float*>(packed) + size, conv.groups, 0);
                   });
  const ops::Slide down = conv.window.height;
  const int64_t width = conv.window.width.out;
  const int64_t in_size = conv.window.width.in * conv.groups;
  const int64_t ring_rows = std::min(down.reach(), down.in);
  setup.ReserveLaneScratch(CheckedProduct({ring_rows, in_size, sizeof(float)}) +
                           CheckedProduct({width, conv.groups, sizeof(float)}));
  return [=, dtype = setup.in(0).dtype, requantizer = Requantizer(setup, desc),
          dequantize = ChooseByteRoutines().dequantize,
          convolve = ChooseWindowRoutines().depthwise](const KernelCall& call) {
    const float* packed = call.get<float>(weights);
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* const ring = reinterpret_cast<float*>(scratch);
      float* const sums = ring + ring_rows * in_size;
      for (int64_t row = begin, next = 0; row < end; ++row) {
        const int64_t top = row / down.out * down.in;
        const int64_t start = down.Start(row % down.out);
        for (next = std::max(next, top + std::clamp<int64_t>(start, 0, down.in));
             next < top + std::min(start + down.reach(), down.in); ++next) {
          dequantize(call.in<uint8_t>(0) + next * in_size, dtype, 1,
                     ring + next % ring_rows * in_size, in_size);
        }
        convolve(LocateDepthwiseRow(conv, {ring, ring_rows}, row, packed, packed + size, sums));
        requantizer.Write(call, {sums, conv.groups, false}, row * width, width, 0, conv.groups);
      }
    };
    call.ParallelFor(conv.batch * down.out, width * conv.groups * conv.window.taps() / 4, run);
  };
}

bool IsQuantizedDepthwise(const NodeView& node, const ops::ConvolutionDesc& desc) {
  constexpr int64_t kMostExactTaps = (1 << 24) / 255 / 128;
  return desc.levels && IsDepthwise(node, desc) &&
         FusedConv(node, desc).window.taps() <= kMostExactTaps;
}

}  // namespace

RowKernel BuildDepthwiseRows(KernelSetup& setup) {
  const FusedConv conv(setup);
  const Derived weights =
      FusedConv::PackWeights(setup, "group, tap, channel", PackedDepthwiseSize(conv),
                             std::bind_front(PackDepthwise<float>, conv));
  const int64_t row_size = conv.window.width.out * conv.groups;
  return {conv.window.height, row_size * conv.window.taps() / 8,
          [=, convolve = ChooseWindowRoutines().depthwise](const KernelCall& call, ImageRows input,
                                                           int64_t row, float* output) {
            DepthwiseRow located =
                LocateDepthwiseRow(conv, input, row, call.get<float>(weights),
                                   call.in<float>(FusedConv::Params::kShift), output);
            located.residual = FusedConv::Residual(call, row * row_size);
            located.activation = conv.activation;
            convolve(located);
          }};
}

void AddDepthwiseKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "depthwise",
           .types = kAllFloat32,
           .build = ByRows<BuildDepthwiseRows, ops::ConvolutionDesc>,
           .accepts = IsDepthwise,
           .level = kTunedKernelLevel + 2});
  AddPrimitiveKernel<ops::ConvolutionDesc>(tx, {.name = "int8 depthwise",
                                                .types = kFromBytes,
                                                .build = BuildQuantizedDepthwise,
                                                .accepts = IsQuantizedDepthwise,
                                                .level = kTunedKernelLevel + 12});
}

}  // namespace opreg::cpu
