// Simple work on 8-bit integers: conversions from and to float32, the relu and max pooling.
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/pipeline.h"
#include "ops/elementwise/activation.h"
#include "ops/nn/pooling.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::cpu {
namespace {

constexpr DTypeSet kBytes = kFromBytes.input;

Kernel BuildQuantize(KernelSetup& setup, const ops::QuantizeDesc& desc) {
  return [desc, count = setup.out().shape.size(), dtype = setup.out().dtype,
          quantize = ChooseByteRoutines().quantize](const KernelCall& call) {
    const float factor = ops::FactorOf(desc.levels, ops::BoundOf(call));
    call.ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      quantize(call.in<float>(0) + begin, factor, dtype, call.out<uint8_t>() + begin, end - begin);
    });
  };
}

template <typename Unit>
Kernel ToReals(KernelSetup& setup, Unit unit_of) {
  return [unit_of, count = setup.out().shape.size(), dtype = setup.in(0).dtype,
          dequantize = ChooseByteRoutines().dequantize](const KernelCall& call) {
    const float unit = unit_of(call);
    call.ParallelFor(count, 1, [&](int64_t begin, int64_t end) {
      dequantize(call.in<uint8_t>(0) + begin, dtype, unit, call.out<float>() + begin, end - begin);
    });
  };
}

Kernel BuildDequantize(KernelSetup& setup, const ops::DequantizeDesc& desc) {
  return ToReals(setup,
                 [desc](const KernelCall& call) { return ops::BoundOf(call) / desc.levels; });
}

Kernel BuildByteCast(KernelSetup& setup, const CastDesc& /*desc*/) {
  return ToReals(setup, [](const KernelCall& /*call*/) { return 1.0F; });
}

Kernel BuildByteRelu(KernelSetup& setup, const ops::ActivationParams& /*desc*/) {
  return [count = setup.out().shape.size(), relu = ChooseByteRoutines().relu](
             const KernelCall& call) { relu(call.in<int8_t>(0), call.out<int8_t>(), count); };
}

bool IsPlainRelu(const NodeView& /*node*/, const ops::ActivationParams& desc) {
  return ops::AsFusedActivation(desc) == FusedActivation{.low = 0};
}

bool SuitsByteMax(const NodeView& node, const ops::PoolDesc& desc) {
  return desc.type == ops::PoolingParams::kMax && !desc.is_v1 && desc.is_channels_last &&
         node.in(0).shape.rank() <= 4 && desc.pool.input.channels >= DepthwiseRow::kGroup;
}

}  // namespace

RowKernel BuildByteMaxRows(KernelSetup& setup) {
  const ops::PoolGeometry pool = DescriptorOf<ops::PoolDesc>(setup).value().pool;
  const ops::Window& w = pool.window;
  const int64_t taps =
      std::min(w.height.kernel, w.height.in) * std::min(w.width.kernel, w.width.in);
  return {.down = w.height,
          .cost = std::min(taps * pool.input.channels / 16, kMaxExtent) * w.width.out,
          .compute =
              [pool, dtype = setup.out().dtype, max = ChooseByteRoutines().max](
                  const KernelCall& /*call*/, const RowCall& at) {
                max(LocateWindowRow(pool.window, pool.input.channels, at), dtype,
                    static_cast<uint8_t*>(at.output));
              },
          .reads_bytes = true};
}

RowKernel BuildQuantizeRows(KernelSetup& setup) {
  const Shape& image = setup.out().shape;
  const int64_t rows = image.size(1, image.rank() - 2);
  const int64_t size = image.size(image.rank() - 2, image.rank());
  return {{rows, rows},
          size / 4,
          [size, levels = DescriptorOf<ops::QuantizeDesc>(setup).value().levels,
           dtype = setup.out().dtype,
           quantize = ChooseByteRoutines().quantize](const KernelCall& call, const RowCall& at) {
            quantize(at.InputRow<float>(at.row, size), ops::FactorOf(levels, ops::BoundOf(call)),
                     dtype, static_cast<uint8_t*>(at.output), size);
          }};
}

void AddQuantizeKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::PoolDesc>(tx, {.name = "int8 max",
                                         .types = TypeConstraint::All(kBytes),
                                         .build = ByRows<BuildByteMaxRows, ops::PoolDesc>,
                                         .accepts = SuitsByteMax,
                                         .level = kTunedKernelLevel + 10});
  AddPrimitiveKernel<ops::ActivationParams>(tx, {.name = "int8 relu",
                                                 .types = TypeConstraint::All({DType::kInt8}),
                                                 .build = BuildByteRelu,
                                                 .accepts = IsPlainRelu,
                                                 .level = kTunedKernelLevel + 10});
  AddPrimitiveKernel<ops::QuantizeDesc>(
      tx, {.name = "simd",
           .types = {{DType::kFloat32}, kBytes},
           .build = BuildQuantize,
           .accepts = [](const NodeView& /*node*/, const auto& desc) { return !desc.truncates; }});
  AddPrimitiveKernel<ops::DequantizeDesc>(
      tx, {.name = "simd", .types = {kBytes, {DType::kFloat32}}, .build = BuildDequantize});
  AddPrimitiveKernel<CastDesc>(tx, {.name = "simd",
                                    .types = {kBytes, {DType::kFloat32}},
                                    .build = BuildByteCast,
                                    .accepts = [](const NodeView& node, const auto& /*desc*/) {
                                      return node.num_inputs() == 1;
                                    }});
}

}  // namespace opreg::cpu
