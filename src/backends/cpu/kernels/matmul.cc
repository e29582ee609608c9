// The primitives that are made of matrix products, around the micro-kernel in simd/tiles-inl.h.
#include "backends/cpu/kernels/matmul.h"

#include <algorithm>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/precision.h"
#include "base/integers.h"
#include "ops/common/contraction.h"
#include "ops/sequence/rnn.h"
#include "ops/sequence/rnn_params.h"

namespace opreg::cpu {
namespace {

// A long panel is taken in slabs that stay in the cache for all rows.
void MultiplyPanel(const GemmRoutines& simd, const ops::PanelProduct<float>& p) {
  constexpr int64_t kSlabDepth = 512;
  int64_t row_offsets[ops::kMostPanelRows];
  for (int64_t row = 0; row < p.rows; ++row) row_offsets[row] = row * p.a_stride;
  const int64_t width = RoundUp(p.columns, simd.lanes);
  for (int64_t k = 0; k < p.depth; k += kSlabDepth) {
    const int64_t length = std::min(kSlabDepth, p.depth - k);
    simd.multiply({.rows = p.rows,
                   .columns = p.columns,
                   .a = p.a,
                   .row_offsets = row_offsets,
                   .run_offsets = &k,
                   .runs = 1,
                   .run_length = length,
                   .b = p.panel + k * width,
                   .panel_stride = 0,
                   .bias = nullptr,
                   .addend = k == 0 ? nullptr : p.c,
                   .late_bias = nullptr,
                   .activation = {},
                   .c = p.c,
                   .c_stride = p.c_stride,
                   .next_b = p.panel + (k + length) * width});
  }
}

ops::Multiplier<float> ChooseMultiplier() {
  const GemmRoutines& simd = ChooseGemmRoutines();
  return {simd.panel_width, simd.lanes,
          [&simd](const ops::PanelProduct<float>& product) { MultiplyPanel(simd, product); }};
}

Kernel BuildDenseLayer(KernelSetup& setup, const MatmulDesc& desc) {
  const int64_t hidden = desc.product.columns;
  const int64_t depth = desc.product.depth;
  const Gemm gemm(desc.product.rows, hidden, {0}, depth, false,
                  ChooseGemmRoutines(MultipliesBfloat16(setup, desc.b)));
  setup.ReserveLaneScratch(gemm.scratch_bytes());
  const Derived weights =
      setup.Derive(gemm.packing(), {desc.b}, gemm.packed_size() * int64_t{sizeof(float)},
                   [=](std::span<const void* const> inputs, void* packed) {
                     gemm.Pack({static_cast<const float*>(inputs[0])}, static_cast<float*>(packed));
                   });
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

Kernel BuildMatmul(KernelSetup& setup, const MatmulDesc& desc) {
  return IsDenseLayer(desc) ? BuildDenseLayer(setup, desc)
                            : ops::BuildMatmul(setup, desc, ChooseMultiplier());
}

Kernel BuildContraction(KernelSetup& setup, const ops::ContractionDesc& desc) {
  return ops::BuildContraction(setup, desc.contraction, ChooseMultiplier());
}

Kernel BuildGemm(KernelSetup& setup, const ops::GemmDesc& desc) {
  return ops::BuildGemm(setup, desc, ChooseMultiplier());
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
      tx, {.name = "gemm", .types = kAllFloat32, .build = BuildMatmul, .accepts = SuitsMatmul});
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
      tx, {.name = "gemm", .types = kAllFloat32, .build = BuildContraction});
  AddPrimitiveKernel<ops::GemmDesc>(tx, {.name = "gemm", .types = kAllFloat32, .build = BuildGemm});
  AddPrimitiveKernel<ops::RnnParams>(tx, {.name = "gemm", .types = kAllFloat32, .build = BuildRnn});
}

}  // namespace opreg::cpu
