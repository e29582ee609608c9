// Softmax, norms and sums along one axis. If that is the last, a routine takes each row. Otherwise
// neighbouring rows lie side by side, and elementwise routines take a strip of them at a time.
#include <algorithm>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "ops/nn/lrn.h"

namespace opreg::cpu {
namespace {

constexpr int64_t kStripRows = 512;

// Strips are summed plainly in float32, which would lose the digits of a long row.
bool SuitsStrips(const AroundAxis& around) {
  constexpr int64_t kFewestRows = 8;
  constexpr int64_t kLongest = 256;
  return around.inner >= kFewestRows && around.extent > 0 && around.extent <= kLongest;
}

// Calls body(call, outer index, first row, count) for each strip.
template <typename Body>
Kernel ByStrips(const AroundAxis& around, Body body) {
  const int64_t strips = CeilDiv(around.inner, kStripRows);
  const int64_t cost = around.extent * std::min(around.inner, kStripRows);
  return [=](const KernelCall& call) {
    call.ParallelFor(around.outer * strips, cost, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % strips * kStripRows;
        body(call, i / strips, first, std::min(kStripRows, around.inner - first));
      }
    });
  };
}

// Combines the elements of each row of a strip.
void FoldStrip(RowRoutines::Binary combine, const AroundAxis& around, const float* x, float* y,
               int64_t count) {
  if (around.extent == 1) std::copy_n(x, count, y);
  for (int64_t k = 1; k < around.extent; ++k) {
    combine(k == 1 ? x : y, 1, x + k * around.inner, 1, y, count);
  }
}

bool IsPlain(const SoftmaxDesc& desc) {
  return desc.factor == 1 && desc.length_dtype == DType::kUnknown;
}

bool IsSoftmaxOfRows(const NodeView& /*node*/, const SoftmaxDesc& desc) {
  return IsPlain(desc) && desc.around.inner == 1;
}

bool IsSoftmaxOfStrips(const NodeView& /*node*/, const SoftmaxDesc& desc) {
  return IsPlain(desc) && !desc.logarithm && SuitsStrips(desc.around);
}

Kernel BuildSoftmaxOfRows(KernelSetup& /*setup*/, const SoftmaxDesc& desc) {
  const RowRoutines& simd = ChooseRowRoutines();
  return [rows = desc.around,
          softmax = desc.logarithm ? simd.log_softmax : simd.softmax](const KernelCall& call) {
    call.ParallelFor(rows.outer, 3 * rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * rows.extent; at < end * rows.extent; at += rows.extent) {
        softmax(call.in<float>(0) + at, call.out<float>() + at, rows.extent);
      }
    });
  };
}

Kernel BuildSoftmaxOfStrips(KernelSetup& /*setup*/, const SoftmaxDesc& desc) {
  const AroundAxis around = desc.around;
  const int64_t size = around.extent * around.inner;
  return ByStrips(around, [=, simd = &ChooseRowRoutines()](const KernelCall& call, int64_t outer,
                                                           int64_t first, int64_t count) {
    const float* x = call.in<float>(0) + outer * size + first;
    float* y = call.out<float>() + outer * size + first;
    float folded[kStripRows];
    FoldStrip(simd->maximum, around, x, folded, count);
    for (int64_t at = 0; at < size; at += around.inner) {
      simd->subtract(x + at, 1, folded, 1, y + at, count);
      simd->exp(y + at, y + at, count);
    }
    FoldStrip(simd->add, around, y, folded, count);
    for (int64_t at = 0; at < size; at += around.inner) {
      simd->divide(y + at, 1, folded, 1, y + at, count);
    }
  });
}

// A sum over one axis of extent 2, as in split attention. Longer ones are kept in float64.
std::optional<AroundAxis> AsPairs(const NodeView& node, const ReduceDesc& desc) {
  if (desc.fold != ReduceDesc::kSum || desc.is_mean || desc.skips_nan) return std::nullopt;
  const std::vector<bool>& reduced = desc.reduced;
  if (std::count(reduced.begin(), reduced.end(), true) != 1) return std::nullopt;
  const AroundAxis around(node.in(0).shape,
                          std::find(reduced.begin(), reduced.end(), true) - reduced.begin());
  return around.extent == 2 && SuitsStrips(around) ? std::optional(around) : std::nullopt;
}

bool IsSumOfPairs(const NodeView& node, const ReduceDesc& desc) {
  return AsPairs(node, desc).has_value();
}

Kernel BuildSumOfPairs(KernelSetup& setup, const ReduceDesc& desc) {
  const AroundAxis around = AsPairs(setup, desc).value();
  return ByStrips(around, [=, add = ChooseRowRoutines().add](const KernelCall& call, int64_t outer,
                                                             int64_t first, int64_t count) {
    const float* x = call.in<float>(0) + 2 * outer * around.inner + first;
    add(x, 1, x + around.inner, 1, call.out<float>() + outer * around.inner + first, count);
  });
}

// Contiguous rows, all with the same coefficients, one for each element.
bool IsLayerNorm(const NodeView& node, const StandardizeDesc& desc) {
  return desc.around.inner == 1 && desc.row_step == 0 && desc.run_length == 1 &&
         !(desc.gives_variance && node.num_outputs() > 2);
}

Kernel BuildLayerNorm(KernelSetup& /*setup*/, const StandardizeDesc& desc) {
  return [rows = desc.around, eps = desc.eps,
          norm = ChooseRowRoutines().layer_norm](const KernelCall& call) {
    call.ParallelFor(rows.outer, rows.extent, [&](int64_t begin, int64_t end) {
      float unused = 0;
      const auto statistic = [&](size_t output, int64_t row) {
        return output < call.outputs.size() ? call.out<float>(output) + row : &unused;
      };
      for (int64_t row = begin; row < end; ++row) {
        norm(call.in<float>(0) + row * rows.extent, call.in<float>(1), call.in<float>(2), eps,
             call.out<float>() + row * rows.extent, statistic(1, row), statistic(2, row),
             rows.extent);
      }
    });
  };
}

bool IsUsualLrn(const NodeView& /*node*/, const ops::LrnDesc& desc) {
  return desc.channels.inner == 1 && desc.beta == ops::LrnDesc::kUsualBeta &&
         desc.size <= desc.channels.extent;
}

Kernel BuildLrn(KernelSetup& setup, const ops::LrnDesc& desc) {
  const int64_t count = desc.channels.extent;
  const int64_t margin = desc.size / 2;
  setup.ReserveLaneScratch((count + 2 * margin) * int64_t{sizeof(float)});
  return [=, simd = &ChooseRowRoutines()](const KernelCall& call) {
    call.ParallelFor(
        desc.channels.outer, count * 2, [&](int64_t begin, int64_t end, std::byte* scratch) {
          auto* padded = reinterpret_cast<float*>(scratch);
          std::fill_n(padded, count + 2 * margin, 0);
          float* row = padded + margin;
          for (int64_t at = begin * count; at < end * count; at += count) {
            const float* x = call.in<float>(0) + at;
            float* base = call.out<float>(1) + at;
            float* y = call.out<float>() + at;
            simd->square(x, row, count);
            std::copy_n(padded, count, base);
            for (int64_t k = 1; k < desc.size; ++k) simd->add(base, 1, padded + k, 1, base, count);
            simd->scale_shift(base, desc.alpha / desc.size, desc.knorm, {}, base, count);
            simd->sqrt(base, row, count);
            simd->divide(x, 1, row, 1, y, count);
            simd->sqrt(row, row, count);
            simd->divide(y, 1, row, 1, y, count);
          }
        });
  };
}

}  // namespace

void AddAxesKernels(Transaction& tx) {
  AddPrimitiveKernel<SoftmaxDesc>(tx, {.name = "simd",
                                       .types = kAllFloat32,
                                       .build = BuildSoftmaxOfRows,
                                       .accepts = IsSoftmaxOfRows});
  AddPrimitiveKernel<SoftmaxDesc>(tx, {.name = "simd strips",
                                       .types = kAllFloat32,
                                       .build = BuildSoftmaxOfStrips,
                                       .accepts = IsSoftmaxOfStrips,
                                       .level = kTunedKernelLevel + 1});
  AddPrimitiveKernel<ReduceDesc>(
      tx,
      {.name = "simd", .types = kAllFloat32, .build = BuildSumOfPairs, .accepts = IsSumOfPairs});
  AddPrimitiveKernel<StandardizeDesc>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildLayerNorm, .accepts = IsLayerNorm});
  AddPrimitiveKernel<ops::LrnDesc>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildLrn, .accepts = IsUsualLrn});
}

}  // namespace opreg::cpu
