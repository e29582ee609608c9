// The primitives that are made of matrix products, around the micro-kernel in simd/tiles-inl.h.
#include "backends/cpu/kernels/matmul.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/precision.h"
#include "backends/cpu/kernels/reals.h"
#include "ops/common/contraction.h"
#include "ops/sequence/rnn.h"
#include "ops/sequence/rnn_params.h"

namespace opreg::cpu {
namespace {

Kernel BuildDenseLayer(KernelSetup& setup, const MatmulDesc& desc) {
  const int64_t hidden = desc.product.columns;
  const int64_t depth = desc.product.depth;
  const bool is_rounded = MultipliesBfloat16(setup, desc.b);
  const Gemm gemm(desc.product.rows, hidden, depth, false, ChooseGemmRoutines(is_rounded));
  setup.ReserveLaneScratch(gemm.scratch_bytes());
  const int64_t bytes = gemm.packed_size() * int64_t{sizeof(float)};
  const auto pack = [gemm](const void* matrix, void* packed) {
    gemm.Pack({static_cast<const float*>(matrix)}, static_cast<float*>(packed));
  };
  const auto unpack = [gemm](const void* packed, void* matrix) {
    gemm.Unpack(static_cast<const float*>(packed), 1, static_cast<float*>(matrix));
  };
  const Derived weights =
      is_rounded ? setup.Derive(gemm.packing(), {desc.b}, bytes,
                                [pack](auto inputs, void* packed) { pack(inputs[0], packed); })
                 : setup.Repack(gemm.packing(), desc.b, bytes, pack, unpack);
  setup.LeaveUnread(desc.b);
  return [=, data = desc.a, bias = desc.bias](const KernelCall& call) {
    gemm.Run(call, {.a = call.in<float>(data),
                    .a_stride = depth,
                    .packed = call.get<float>(weights),
                    .bias = bias ? call.in<float>(*bias) : nullptr,
                    .c = call.out<float>(),
                    .c_stride = hidden,
                    .adds_bias_last = true});
  };
}

bool SuitsMatmul(const NodeView& /*node*/, const MatmulDesc& desc) {
  return !desc.bias || IsDenseLayer(desc);
}

// Calls build(multiplier) with that of the node's dtype.
template <typename Build>
Kernel WithMultiplier(const KernelSetup& setup, const Build& build) {
  return setup.out().dtype == DType::kFloat32 ? build(TunedMultiplier<float>())
                                              : build(TunedMultiplier<double>());
}

Kernel BuildMatmul(KernelSetup& setup, const MatmulDesc& desc) {
  // One column would leave all but one lane of a panel empty.
  const bool is_dot = desc.product.columns == 1;
  if (IsDenseLayer(desc) && !is_dot && setup.out().dtype == DType::kFloat32)
    return BuildDenseLayer(setup, desc);
  return WithMultiplier(
      setup, [&](const auto& multiplier) { return ops::BuildMatmul(setup, desc, multiplier); });
}

Kernel BuildContraction(KernelSetup& setup, const ops::ContractionDesc& desc) {
  return WithMultiplier(setup, [&](const auto& multiplier) {
    return ops::BuildContraction(setup, desc.contraction, multiplier);
  });
}

Kernel BuildGemm(KernelSetup& setup, const ops::GemmDesc& desc) {
  return WithMultiplier(
      setup, [&](const auto& multiplier) { return ops::BuildGemm(setup, desc, multiplier); });
}

// Every other turn goes through the weights backwards, since the cache may hold only the last part.
ops::RnnRoutines<float>::Product BuildRnnProduct(KernelSetup& setup, const ops::RnnWeights& w) {
  const Gemm gemm(w.rows, w.columns, w.depth);
  const Derived weights = setup.Derive(
      Str(gemm.packing(), " from ", w.first), {1}, gemm.packed_size() * sizeof(float),
      [=](std::span<const void* const> inputs, void* packed) {
        gemm.Pack({static_cast<const float*>(inputs[0]) + w.first}, static_cast<float*>(packed));
      });
  return [=](const KernelCall& call, const float* a, const float* bias, float* c, int64_t turn) {
    const Gemm::Operands operands = {.a = a,
                                     .a_stride = w.depth,
                                     .packed = call.get<float>(weights),
                                     .bias = bias,
                                     .c = c,
                                     .c_stride = w.columns};
    call.ParallelFor(gemm.pieces(), gemm.piece_cost(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t piece = turn % 2 == 0 ? i : begin + end - 1 - i;
        gemm.RunPieces(operands, piece, piece + 1);
      }
    });
  };
}

Kernel BuildRnn(KernelSetup& setup, const ops::RnnParams& /*desc*/) {
  if (setup.out().dtype == DType::kFloat64) return ops::BuildRnn(setup, TunedMultiplier<double>());
  const RowRoutines& rows = ChooseRowRoutines();
  return ops::BuildRnn<float>(setup,
                              {BuildRnnProduct, rows.sigmoid, rows.tanh, rows.add, rows.multiply});
}

}  // namespace

bool IsDenseLayer(const MatmulDesc& desc) {
  const MatrixProduct& p = desc.product;
  const auto has = [](const MatrixLayout& layout, int64_t row_stride, int64_t column_stride) {
    return layout.first == 0 && layout.row_stride == row_stride &&
           layout.column_stride == column_stride;
  };
  return p.batch.rank() == 0 && p.alpha == 1 && has(p.a, p.depth, 1) && has(p.b, 1, p.depth) &&
         has(p.c, p.columns, 1);
}

void AddMatmulKernels(Transaction& tx) {
  AddPrimitiveKernel<MatmulDesc>(
      tx, {.name = "gemm", .types = kAllReals, .build = BuildMatmul, .accepts = SuitsMatmul});
  AddPrimitiveKernel<MatmulDesc>(tx, {.name = "bf16 gemm",
                                      .types = kAllFloat32,
                                      .build = BuildDenseLayer,
                                      .accepts =
                                          [](const NodeView& node, const MatmulDesc& desc) {
                                            return IsDenseLayer(desc) &&
                                                   MultipliesBfloat16(node, desc.b);
                                          },
                                      .level = kTunedKernelLevel + 5});
  AddPrimitiveKernel<ops::ContractionDesc>(
      tx, {.name = "gemm", .types = kAllReals, .build = BuildContraction});
  AddPrimitiveKernel<ops::GemmDesc>(tx, {.name = "gemm", .types = kAllReals, .build = BuildGemm});
  AddPrimitiveKernel<ops::RnnParams>(tx, {.name = "gemm", .types = kAllReals, .build = BuildRnn});
}

}  // namespace opreg::cpu
