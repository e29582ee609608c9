#ifndef OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_
#define OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/gemm.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {

// The epilogue of a quantised convolution with a channels-last output: it turns blocks of sums into
// blocks of that. Immutable and thread-safe.
class Requantizer {
 public:
  // The output from some pixel on.
  struct Output {
    int64_t first_pixel;
    void* data;
  };

  Requantizer(const NodeView& node, const ops::ConvolutionDesc& desc)
      : filters_(desc.output_layout.Channels(node.out().shape)),
        activation_(desc.activation),
        levels_(desc.levels.value()),
        dtype_(node.out().dtype),
        residual_dtype_(desc.residual ? node.in(*desc.residual).dtype : DType::kUnknown),
        residual_width_(desc.residual ? WidthOf(residual_dtype_) : 0),
        width_(WidthOf(node.out().dtype)) {}

  // The rows of the region are pixels, and its columns filters.
  void Write(const KernelCall& call, Sums sums, Output output, const Gemm::Region& region) const {
    requantize_(Describe(call, sums, output, region));
  }

  Requantization Describe(const KernelCall& call, Sums sums, Output output,
                          const Gemm::Region& region) const {
    using Params = FusedConv::Params;
    const int64_t corner = region.first_row * filters_ + region.first_column;
    const size_t last = call.inputs.size() - 1;
    return {.rows = region.rows,
            .columns = region.columns,
            .sums = sums,
            .scale = call.in<float>(Params::kScale) + region.first_column,
            .shift = call.in<float>(Params::kShift) + region.first_column,
            .residual = residual_width_ == 0
                            ? nullptr
                            : call.in<std::byte>(Params::kResidual) + corner * residual_width_,
            .residual_dtype = residual_dtype_,
            .residual_unit = *call.in<float>(last - 1),
            .activation = activation_,
            .factor = width_ > 1 ? 1 : ops::FactorOf(levels_, *call.in<float>(last)),
            .output = static_cast<std::byte*>(output.data) +
                      (corner - output.first_pixel * filters_) * width_,
            .dtype = dtype_,
            .pitch = filters_};
  }

 private:
  int64_t filters_;
  FusedActivation activation_;
  float levels_;
  DType dtype_;
  DType residual_dtype_;
  int64_t residual_width_;
  int64_t width_;
  void (*requantize_)(const Requantization&) = ChooseByteRoutines().requantize;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_REQUANTIZER_H_
