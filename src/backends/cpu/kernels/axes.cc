// Softmax, norms and sums along one axis. If that is the last, a routine takes each row. Otherwise
// neighbouring rows lie side by side, and elementwise routines take a strip of them at a time.
#include <algorithm>
#include <optional>

#include "backends/cpu/backend.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/nn/lrn.h"
#include "ops/nn/softmax.h"
#include "ops/nn/standardize.h"
#include "ops/reduce/reduce.h"

namespace opreg::cpu {
namespace {

constexpr int64_t kStripRows = 512;

// Strips are summed plainly in float32, which would lose the digits of a long row.
bool SuitsStrips(const ops::AroundAxis& around) {
  constexpr int64_t kFewestRows = 8;
  constexpr int64_t kLongest = 256;
  return around.inner >= kFewestRows && around.extent > 0 && around.extent <= kLongest;
}

// Calls body(call, outer index, first row, count) for each strip.
template <typename Body>
Kernel ByStrips(const ops::AroundAxis& around, Body body) {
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
void FoldStrip(RowRoutines::Binary combine, const ops::AroundAxis& around, const float* x, float* y,
               int64_t count) {
  if (around.extent == 1) std::copy_n(x, count, y);
  for (int64_t k = 1; k < around.extent; ++k) {
    combine(k == 1 ? x : y, 1, x + k * around.inner, 1, y, count);
  }
}

ops::AroundAxis RowsOfSoftmax(const NodeView& node) {
  return {node.in(0).shape, node.params<ops::SoftmaxParams>().axis};
}

bool IsPlainSoftmax(const NodeView& node) {
  return node.num_inputs() == 1 && node.params<ops::SoftmaxParams>().temperature.value_or(1) == 1;
}

template <RowRoutines::Unary RowRoutines::*kRoutine>
Kernel BuildSoftmaxOfRows(KernelSetup& setup) {
  return [rows = RowsOfSoftmax(setup),
          softmax = ChooseRowRoutines().*kRoutine](const KernelCall& call) {
    call.ParallelFor(rows.outer, 3 * rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * rows.extent; at < end * rows.extent; at += rows.extent) {
        softmax(call.in<float>(0) + at, call.out<float>() + at, rows.extent);
      }
    });
  };
}

Kernel BuildSoftmaxOfStrips(KernelSetup& setup) {
  const ops::AroundAxis around = RowsOfSoftmax(setup);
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
std::optional<ops::AroundAxis> AsPairs(const NodeView& node) {
  const std::vector<bool> reduced = ops::AxesOfReduce(node);
  if (std::count(reduced.begin(), reduced.end(), true) != 1) return std::nullopt;
  const ops::AroundAxis around(node.in(0).shape,
                               std::find(reduced.begin(), reduced.end(), true) - reduced.begin());
  return around.extent == 2 && SuitsStrips(around) ? std::optional(around) : std::nullopt;
}

Kernel BuildSumOfPairs(KernelSetup& setup) {
  const ops::AroundAxis around = AsPairs(setup).value();
  return ByStrips(around, [=, add = ChooseRowRoutines().add](const KernelCall& call, int64_t outer,
                                                             int64_t first, int64_t count) {
    const float* x = call.in<float>(0) + 2 * outer * around.inner + first;
    add(x, 1, x + around.inner, 1, call.out<float>() + outer * around.inner + first, count);
  });
}

bool IsNormOfRows(const NodeView& node) {
  const ops::AroundAxis rows = ops::DescribeLayerNorm(node).around;
  return rows.inner == 1 && rows.extent > 0;
}

Kernel BuildLayerNorm(KernelSetup& setup) {
  const ops::StandardizeDesc desc = ops::DescribeLayerNorm(setup);
  return [rows = desc.around, eps = desc.eps,
          norm = ChooseRowRoutines().layer_norm](const KernelCall& call) {
    call.ParallelFor(rows.outer, rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        norm(call.in<float>(0) + row * rows.extent, call.in<float>(1), call.in<float>(2), eps,
             call.out<float>() + row * rows.extent, call.out<float>(1) + row,
             call.out<float>(2) + row, rows.extent);
      }
    });
  };
}

bool IsUsualLrn(const NodeView& node) {
  const ops::LrnDesc desc = ops::DescribeLrn(node);
  return desc.channels.inner == 1 && desc.beta == ops::LrnDesc::kUsualBeta &&
         desc.size <= desc.channels.extent;
}

Kernel BuildLrn(KernelSetup& setup) {
  const ops::LrnDesc desc = ops::DescribeLrn(setup);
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

void RegisterAxes(Transaction& tx) {
  const auto is_of_rows = [](const NodeView& node) {
    return IsPlainSoftmax(node) && RowsOfSoftmax(node).inner == 1;
  };
  const auto is_of_strips = [](const NodeView& node) {
    return IsPlainSoftmax(node) && SuitsStrips(RowsOfSoftmax(node));
  };
  const auto is_of_pairs = [](const NodeView& node) { return AsPairs(node).has_value(); };
  AddKernel(tx, "softmax", {"simd", BuildSoftmaxOfRows<&RowRoutines::softmax>, is_of_rows});
  AddKernel(tx, "softmax", {"simd strips", BuildSoftmaxOfStrips, is_of_strips, 1});
  AddKernel(tx, "log_softmax", {"simd", BuildSoftmaxOfRows<&RowRoutines::log_softmax>, is_of_rows});
  AddKernel(tx, "sum", {"simd", BuildSumOfPairs, is_of_pairs});
  AddKernel(tx, "LayerNorm", {"simd", BuildLayerNorm, IsNormOfRows});
  AddKernel(tx, "LRN", {"simd", BuildLrn, IsUsualLrn});
}

}  // namespace opreg::cpu
