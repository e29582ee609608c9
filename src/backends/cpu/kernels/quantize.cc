// Conversions between float32 and 8-bit integers.
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/routines.h"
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

}  // namespace

void AddQuantizeKernels(Transaction& tx) {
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
