// The operators that are made of matrix products, around the micro-kernel in simd/gemm.cc.
#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/gemm.h"
#include "base/integers.h"
#include "ops/linalg/products.h"
#include "ops/sequence/attention.h"
#include "ops/sequence/rnn.h"

namespace opreg::cpu {
namespace {

constexpr const char* kGemm = "gemm";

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

constexpr std::pair<const char*, ops::FContraction> kContractions[] = {
    {"dot", ops::ContractionOfDot},
    {"batch_dot", ops::ContractionOfBatchDot},
    {"_linalg_gemm2", ops::ContractionOfGemm2},
    {"_linalg_syrk", ops::ContractionOfSyrk},
    {"_np_dot", ops::ContractionOfNumpyDot},
    {"_npi_matmul", ops::ContractionOfMatmul},
    {"_npi_tensordot", ops::ContractionOfTensordot},
    {"_npi_tensordot_int_axes", ops::ContractionOfTensordotIntAxes},
    {"_npi_einsum", ops::ContractionOfEinsum},
};

void AddAttention(Transaction& tx, const std::string& prefix, ops::Attention kind) {
  AddKernel(tx, prefix + "_qk", {kGemm, [=](KernelSetup& setup) {
                                   return BuildAttentionScores(setup, ChooseMultiplier(), kind);
                                 }});
  AddKernel(tx, prefix + "_valatt", {kGemm, [=](KernelSetup& setup) {
                                       return BuildAttendedValues(setup, ChooseMultiplier(), kind);
                                     }});
}

Kernel BuildGemm(KernelSetup& setup) { return ops::BuildGemm(setup, ChooseMultiplier()); }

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

Kernel BuildRnn(KernelSetup& setup) {
  const RowRoutines& rows = ChooseRowRoutines();
  return ops::BuildRnn<float>(setup,
                              {BuildRnnProduct, rows.sigmoid, rows.tanh, rows.add, rows.multiply});
}

}  // namespace

void RegisterMatmul(Transaction& tx) {
  for (const auto& [op, describe] : kContractions) {
    const auto build = [describe = describe](KernelSetup& setup) {
      return BuildContraction(setup, describe(setup), ChooseMultiplier());
    };
    AddKernel(tx, op, {kGemm, build});
  }
  AddKernel(tx, "_linalg_gemm", {kGemm, BuildGemm});
  AddAttention(tx, "_contrib_interleaved_matmul_selfatt", ops::Attention::kSelf);
  AddAttention(tx, "_contrib_interleaved_matmul_encdec", ops::Attention::kEncoderDecoder);
  AddKernel(tx, "RNN", {kGemm, BuildRnn});
}

}  // namespace opreg::cpu
