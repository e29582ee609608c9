#ifndef OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_
#define OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/simd/routines.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {

// The epilogue of a quantised convolution with a channels-last output: it turns blocks of sums into
// blocks of that. Immutable and thread-safe.
class Requantizer {
 public:
  Requantizer(const NodeView& node, const ops::ConvolutionDesc& desc)
      : filters_(desc.output_layout.Channels(node.out().shape)),
        activation_(desc.activation),
        levels_(*desc.levels),
        residual_dtype_(desc.residual ? node.in(*desc.residual).dtype : DType::kUnknown),
        dtype_(node.out().dtype) {}

  // The sums are for so many pixels and filters from those on.
  void Write(const KernelCall& call, Sums sums, int64_t pixel, int64_t pixels, int64_t filter,
             int64_t filters) const {
    using Params = FusedConv::Params;
    const int64_t corner = pixel * filters_ + filter;
    const size_t last = call.inputs.size() - 1;
    requantize_({.rows = pixels,
                 .columns = filters,
                 .sums = sums,
                 .scale = call.in<float>(Params::kScale) + filter,
                 .shift = call.in<float>(Params::kShift) + filter,
                 .residual = residual_dtype_ == DType::kUnknown
                                 ? nullptr
                                 : call.in<std::byte>(Params::kResidual) +
                                       corner * WidthOf(residual_dtype_),
                 .residual_dtype = residual_dtype_,
                 .residual_unit = *call.in<float>(last - 1),
                 .activation = activation_,
                 .factor = ops::FactorOf(levels_, *call.in<float>(last)),
                 .output = call.out<std::byte>() + corner * WidthOf(dtype_),
                 .dtype = dtype_,
                 .pitch = filters_});
  }

 private:
  int64_t filters_;
  FusedActivation activation_;
  float levels_;
  DType residual_dtype_;
  DType dtype_;
  void (*requantize_)(const Requantization&) = ChooseByteRoutines().requantize;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_
