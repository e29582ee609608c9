// The portable kernel of "_opreg_conv" on 8-bit tensors.
#include "base/elements.h"
#include "ops/nn/convolution.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::ops {

Kernel BuildQuantizedConv(KernelSetup& setup) {
  using P = FusedConvParams;
  const auto& p = setup.params<P>();
  const auto conv = ConvGeometry::Of(setup, p.window, p.num_group, p.input_layout, p.output_layout);
  const ImageIndex weights(setup.in(P::kWeight).shape, Layout());
  const DType residual = p.residual ? setup.in(P::kResidual).dtype : DType::kUnknown;
  const int last = setup.num_inputs() - 1;
  const int64_t count = setup.out().shape.size();
  return VisitByte(setup.in(P::kData).dtype, [&]<typename T>(T) -> Kernel {
    return [=](const KernelCall& call) {
      const float factor = IsByte(p.dtype) ? FactorOf(p.levels, *call.in<float>(last)) : 1;
      const FusedActivation activation = Scaled(p.activation, factor);
      call.ParallelFor(count, weights.channels * weights.pixels, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const ImageIndex::Place at = conv.output.Locate(i);
          const int sum = conv.Sum(call.in<T>(P::kData), call.in<int8_t>(P::kWeight), weights, at);
          float y = static_cast<float>(sum) * (call.in<float>(P::kScale)[at.channel] * factor) +
                    call.in<float>(P::kShift)[at.channel] * factor;
          if (p.residual) {
            y += LoadElement<float>(call.in(P::kResidual), residual, i) *
                 (*call.in<float>(last - 1) * factor);
          }
          y = activation(y);
          if (p.dtype == DType::kFloat32) call.out<float>()[i] = y;
          if (p.dtype == DType::kInt8) call.out<int8_t>()[i] = ToInteger<int8_t>(y, false);
          if (p.dtype == DType::kUint8) call.out<uint8_t>()[i] = ToInteger<uint8_t>(y, false);
        }
      });
    };
  });
}

}  // namespace opreg::ops
