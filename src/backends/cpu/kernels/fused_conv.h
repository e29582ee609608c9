// What the kernels of fused convolutions have in common.
#ifndef OPREG_BACKENDS_CPU_KERNELS_FUSED_CONV_H_
#define OPREG_BACKENDS_CPU_KERNELS_FUSED_CONV_H_

#include "backends/cpu/kernels/kernels.h"
#include "ops/nn/convolution.h"

namespace opreg::cpu {

struct FusedConv : ops::ConvGeometry {
  using Params = ops::FusedConvParams;

  FusedConv(const NodeView& node, const ops::ConvolutionDesc& desc)
      : ConvGeometry(Of(node, desc.window, desc.groups, desc.input_layout, desc.output_layout)),
        activation(desc.activation),
        is_rectified(desc.is_rectified),
        has_residual(desc.residual.has_value()) {}
  explicit FusedConv(const NodeView& node)
      : FusedConv(node, DescriptorOf<ops::ConvolutionDesc>(node).value()) {}

  // Whether the inputs are where Params has them. Lowering brings convolutions into that form.
  static bool Fits(const ops::ConvolutionDesc& desc) {
    return desc.scale == Params::kScale && desc.shift == Params::kShift &&
           desc.residual.value_or(Params::kResidual) == Params::kResidual &&
           !desc.weight_layout.channels_last() && !desc.is_transposed;
  }

  int64_t filters_per_group() const { return output.channels / groups; }
  bool is_channels_last() const { return input.channel_stride == 1 && output.channel_stride == 1; }
  bool is_flat() const {
    return window.depth.in == 1 && window.depth.out == 1 && window.depth.kernel == 1 &&
           window.depth.pad == 0;
  }

  // Each output pixel is made from the input pixel in the same place.
  bool is_pointwise() const {
    return is_channels_last() && window.taps() == 1 && IsInPlace(window.depth) &&
           IsInPlace(window.height) && IsInPlace(window.width);
  }

  // The weight times the scale, in whatever order `pack` writes it.
  template <typename Pack>
  static Derived PackWeights(KernelSetup& setup, std::string_view recipe, int64_t floats,
                             const Pack& pack) {
    return setup.Derive(recipe, {Params::kWeight, Params::kScale}, floats * int64_t{sizeof(float)},
                        [pack](std::span<const void* const> inputs, void* packed) {
                          pack(static_cast<const float*>(inputs[0]),
                               static_cast<const float*>(inputs[1]), static_cast<float*>(packed));
                        });
  }

  // The residual from `offset` on, or null if there is none.
  static const float* Residual(const KernelCall& call, int64_t offset) {
    const auto* residual = call.in<float>(Params::kResidual);
    return residual == nullptr ? nullptr : residual + offset;
  }

  FusedActivation activation;
  bool is_rectified;
  bool has_residual;

 private:
  static bool IsInPlace(const ops::Slide& slide) { return slide.stride == 1 && slide.pad == 0; }
};

// The kernel of a node that writes an image of its own.
template <Kernel (*kBuild)(KernelSetup&, int64_t pitch)>
Kernel Densely(KernelSetup& setup, const ops::ConvolutionDesc& desc) {
  return kBuild(setup, desc.output_layout.Channels(setup.out().shape));
}

// The kernels "gemm" and "winograd". The pixels of the output are `pitch` floats apart, and so are
// those of the residual.
Kernel BuildDirect(KernelSetup& setup, int64_t pitch);
Kernel BuildWinograd(KernelSetup& setup, int64_t pitch);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_FUSED_CONV_H_
