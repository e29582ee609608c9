// Convolution with one filter for each channel.
#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/pipeline.h"
#include "backends/cpu/kernels/requantizer.h"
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
DepthwiseRow LocateDepthwiseRow(const FusedConv& conv, const RowCall& at, const float* packed,
                                const float* bias) {
  const ops::Window& w = conv.window;
  const int64_t first_tap = std::min(w.height.Taps(at.row % w.height.out).begin, w.height.kernel);
  return {LocateWindowRow(w, conv.groups, at),
          packed + first_tap * w.width.kernel * kGroup,
          w.taps() * kGroup,
          bias,
          nullptr,
          {}};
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
  return {
      conv.window.height, row_size * conv.window.taps() / 8,
      [=, convolve = ChooseWindowRoutines().depthwise](const KernelCall& call, const RowCall& at) {
        DepthwiseRow located = LocateDepthwiseRow(conv, at, call.get<float>(weights),
                                                  call.in<float>(FusedConv::Params::kShift));
        located.residual =
            FusedConv::Residual(call, at.row * row_size + at.columns.begin * conv.groups);
        located.activation = conv.activation;
        convolve(located);
      }};
}

// A dot product instruction has nothing to sum here, as each channel is alone. Floats hold these
// sums exactly. The usual layers have a routine that converts and requantises in registers.
RowKernel BuildQuantizedDepthwiseRows(KernelSetup& setup) {
  const FusedConv conv(setup);
  const int64_t size = PackedDepthwiseSize(conv);
  const Derived weights =
      setup.Derive("group, tap, channel; zeros", {FusedConv::Params::kWeight},
                   (size + conv.groups) * int64_t{sizeof(float)},
                   [conv, size](std::span<const void* const> inputs, void* packed) {
                     PackDepthwise(conv, static_cast<const int8_t*>(inputs[0]), nullptr,
                                   static_cast<float*>(packed));
                     std::fill_n(static_cast<float*>(packed) + size, conv.groups, 0);
                   });
  const ops::Slide along = conv.window.width;
  const bool is_usual = (along.kernel == 3 || along.kernel == 5) && along.stride <= 2 &&
                        along.dilate == 1 && conv.window.height.kernel == along.kernel &&
                        conv.groups >= kGroup && !conv.has_residual &&
                        Requantization::IsPlain(setup.out().dtype, conv.activation);
  const Requantizer requantizer(setup, DescriptorOf<ops::ConvolutionDesc>(setup).value());
  const auto compute = [=, dtype = setup.in(0).dtype, bytes = &ChooseByteRoutines(),
                        floats = &ChooseWindowRoutines()](const KernelCall& call,
                                                          const RowCall& at) {
    const float* packed = call.get<float>(weights);
    DepthwiseRow row = LocateDepthwiseRow(conv, at, packed, packed + size);
    row.output = reinterpret_cast<float*>(at.scratch);
    const int64_t pixel = at.row * along.out + at.columns.begin;
    const Requantization epilogue =
        requantizer.Describe(call, {row.output, conv.groups, DType::kFloat32}, {pixel, at.output},
                             {pixel, row.along.out, 0, conv.groups});
    if (is_usual) return bytes->depthwise(row, dtype, epilogue);
    floats->depthwise(row);
    bytes->requantize(epilogue);
  };
  return {.down = conv.window.height,
          .cost = along.out * conv.groups * conv.window.taps() / 6,
          .compute = compute,
          .scratch_bytes = is_usual ? 0 : CheckedProduct({along.out, conv.groups, sizeof(float)}),
          .reads_bytes = is_usual};
}

void AddDepthwiseKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "depthwise",
           .types = kAllFloat32,
           .build = ByRows<BuildDepthwiseRows, ops::ConvolutionDesc>,
           .accepts = IsDepthwise,
           .level = kTunedKernelLevel + 4});
  AddPrimitiveKernel<ops::ConvolutionDesc>(
      tx, {.name = "int8 depthwise",
           .types = kFromBytes,
           .build = ByRows<BuildQuantizedDepthwiseRows, ops::ConvolutionDesc>,
           .accepts = IsQuantizedDepthwise,
           .level = kTunedKernelLevel + 12});
}

}  // namespace opreg::cpu
