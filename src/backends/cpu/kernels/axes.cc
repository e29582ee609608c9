// Softmax, norms and sums along one axis. If that is the last, a routine takes each row. Otherwise
// neighbouring rows lie side by side, and elementwise routines take a strip of them at a time. Rows
// that are too short for vectors are first transposed into such strips.
#include <algorithm>
#include <cmath>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/reals.h"
#include "backends/cpu/simd/lines.h"
#include "backends/cpu/simd/routines.h"
#include "base/integers.h"
#include "ops/nn/lrn.h"

namespace opreg::cpu {
namespace {

constexpr int64_t kStripRows = 512;
constexpr int64_t kFewestStripRows = 8;

// Strips are summed plainly in float32, which would lose the digits of a long row.
bool SuitsStrips(const AroundAxis& around) {
  constexpr int64_t kLongest = 256;
  return around.inner >= kFewestStripRows && around.extent > 0 && around.extent <= kLongest;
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

// Element k of row i is at k * stride + i. `y` may be `x`.
struct Strip {
  const float* x;
  float* y;
  int64_t stride;
  int64_t extent;
  int64_t rows;
};

bool HasShortRows(const AroundAxis& around) {
  constexpr int64_t kLongest = 24;
  return around.inner == 1 && around.extent <= kLongest && around.outer >= kFewestStripRows;
}

// A kernel from input 0 to an output of the same shape, for rows that are short or suit strips. It
// calls body(call, strip, number of the strip's first row).
template <typename Body>
Kernel MapStrips(KernelSetup& setup, const AroundAxis& around, Body body) {
  const int64_t extent = around.extent;
  if (around.inner > 1) {
    return ByStrips(
        around, [=](const KernelCall& call, int64_t outer, int64_t first, int64_t count) {
          const int64_t at = outer * extent * around.inner + first;
          body(call, {call.in<float>(0) + at, call.out<float>() + at, around.inner, extent, count},
               outer * around.inner + first);
        });
  }
  constexpr int64_t kRows = 240;  // No power of two, whose multiples would compete for the cache.
  setup.ReserveLaneScratch(extent * kRows * int64_t{sizeof(float)});
  return [=, transpose = ChooseBlockRoutines().transpose](const KernelCall& call) {
    call.ParallelFor(
        CeilDiv(around.outer, kRows), 3 * extent * kRows,
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          auto* const strip = reinterpret_cast<float*>(scratch);
          for (int64_t first = begin * kRows; first < end * kRows; first += kRows) {
            const int64_t rows = std::min(kRows, around.outer - first);
            transpose({rows, extent, call.in<float>(0) + first * extent, extent, strip, rows},
                      nullptr);
            body(call, {strip, strip, rows, extent, rows}, first);
            transpose({extent, rows, strip, rows, call.out<float>() + first * extent, extent},
                      nullptr);
          }
        });
  };
}

// Combines the elements of each row of a strip, which are at `x`.
void FoldStrip(RowRoutines::Binary combine, const Strip& strip, const float* x, float* y) {
  if (strip.extent == 1) std::copy_n(x, strip.rows, y);
  for (int64_t k = 1; k < strip.extent; ++k) {
    combine(k == 1 ? x : y, 1, x + k * strip.stride, 1, y, strip.rows);
  }
}

// The sum of function(element) over each row of a strip, whose elements are at `x`.
void SumOverStrip(const RowRoutines& simd, RowRoutines::Unary function, const Strip& strip,
                  const float* x, float* sums) {
  float terms[kStripRows];
  function(x, sums, strip.rows);
  for (int64_t k = 1; k < strip.extent; ++k) {
    function(x + k * strip.stride, terms, strip.rows);
    simd.add(sums, 1, terms, 1, sums, strip.rows);
  }
}

// Sets the strip's output to combine(element at `x`, the number for its row).
void ApplyToStrip(RowRoutines::Binary combine, const Strip& strip, const float* x,
                  const float* numbers) {
  for (int64_t at = 0; at < strip.extent * strip.stride; at += strip.stride) {
    combine(x + at, 1, numbers, 1, strip.y + at, strip.rows);
  }
}

bool IsPlain(const SoftmaxDesc& desc) {
  return desc.factor == 1 && desc.length_dtype == DType::kUnknown;
}

bool IsSoftmaxOfRows(const NodeView& /*node*/, const SoftmaxDesc& desc) {
  return IsPlain(desc) && desc.around.inner == 1;
}

bool IsSoftmaxOfStrips(const NodeView& /*node*/, const SoftmaxDesc& desc) {
  return desc.length_dtype == DType::kUnknown &&
         (SuitsStrips(desc.around) || HasShortRows(desc.around));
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

Kernel BuildSoftmaxOfStrips(KernelSetup& setup, const SoftmaxDesc& desc) {
  return MapStrips(setup, desc.around,
                   [desc, simd = &ChooseRowRoutines()](const KernelCall& /*call*/, Strip strip,
                                                       int64_t /*first*/) {
                     const int64_t size = strip.extent * strip.stride;
                     if (const auto factor = static_cast<float>(desc.factor); factor != 1) {
                       for (int64_t at = 0; at < size; at += strip.stride) {
                         simd->multiply(strip.x + at, 1, &factor, 0, strip.y + at, strip.rows);
                       }
                       strip.x = strip.y;
                     }
                     float folded[kStripRows];
                     FoldStrip(simd->maximum, strip, strip.x, folded);
                     ApplyToStrip(simd->subtract, strip, strip.x, folded);
                     if (desc.logarithm) {
                       SumOverStrip(*simd, simd->exp, strip, strip.y, folded);
                       simd->log(folded, folded, strip.rows);
                       return ApplyToStrip(simd->subtract, strip, strip.y, folded);
                     }
                     for (int64_t at = 0; at < size; at += strip.stride)
                       simd->exp(strip.y + at, strip.y + at, strip.rows);
                     FoldStrip(simd->add, strip, strip.y, folded);
                     ApplyToStrip(simd->divide, strip, strip.y, folded);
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

// The largest or smallest of long contiguous rows, such as the range of a tensor to be quantised.
bool IsExtremeOfRows(const NodeView& node, const ReduceDesc& desc) {
  constexpr int64_t kShortest = 64;
  return (desc.fold == ReduceDesc::kLargest || desc.fold == ReduceDesc::kSmallest) &&
         !desc.skips_nan && std::is_sorted(desc.reduced.begin(), desc.reduced.end()) &&
         node.in(0).shape.size() / node.out().shape.size() >= kShortest;
}

Kernel BuildExtremeOfRows(KernelSetup& setup, const ReduceDesc& desc) {
  const int64_t rows = setup.out().shape.size();
  return [rows, length = setup.in(0).shape.size() / rows,
          sign = desc.fold == ReduceDesc::kLargest ? 1.0F : -1.0F,
          extreme = ChooseRowRoutines().extreme](const KernelCall& call) {
    call.ParallelFor(rows, length / 4, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        call.out<float>()[row] = extreme(call.in<float>(0) + row * length, sign, length);
      }
    });
  };
}

// Contiguous rows, all with the same coefficients, one for each element.
bool IsLayerNorm(const NodeView& node, const StandardizeDesc& desc) {
  return desc.around.inner == 1 && desc.row_step == 0 && desc.run_length == 1 &&
         !(desc.gives_variance && node.num_outputs() > 2);
}

Kernel BuildLayerNormOfStrips(KernelSetup& setup, const StandardizeDesc& desc) {
  return MapStrips(setup, desc.around,
                   [eps = desc.eps, simd = &ChooseRowRoutines()](
                       const KernelCall& call, const Strip& strip, int64_t first) {
                     const auto extent = static_cast<float>(strip.extent);
                     // Summing differences keeps the digits of a row whose mean is far from 0.
                     float mean[kStripRows];
                     float sums[kStripRows];
                     std::copy_n(strip.x, strip.rows, mean);
                     ApplyToStrip(simd->subtract, strip, strip.x, mean);
                     FoldStrip(simd->add, strip, strip.y, sums);
                     simd->divide(sums, 1, &extent, 0, sums, strip.rows);
                     ApplyToStrip(simd->subtract, strip, strip.y, sums);
                     if (call.outputs.size() > 1)
                       simd->add(mean, 1, sums, 1, call.out<float>(1) + first, strip.rows);
                     SumOverStrip(*simd, simd->square, strip, strip.y, sums);
                     simd->scale_shift(sums, 1 / extent, eps, {}, sums, strip.rows);
                     simd->sqrt(sums, sums, strip.rows);
                     if (call.outputs.size() > 2)
                       std::copy_n(sums, strip.rows, call.out<float>(2) + first);
                     ApplyToStrip(simd->divide, strip, strip.y, sums);
                     for (int64_t k = 0; k < strip.extent; ++k) {
                       float* y = strip.y + k * strip.stride;
                       simd->scale_shift(y, call.in<float>(1)[k], call.in<float>(2)[k], {}, y,
                                         strip.rows);
                     }
                   });
}

Kernel BuildLayerNorm(KernelSetup& setup, const StandardizeDesc& desc) {
  if (HasShortRows(desc.around)) return BuildLayerNormOfStrips(setup, desc);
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

// Squares do not cancel, so more of them may be summed in float32.
bool SuitsUnitLength(const NodeView& /*node*/, const UnitLengthDesc& desc) {
  constexpr int64_t kLongest = 2048;
  return desc.around.inner == 1 ||
         (desc.around.inner >= kFewestStripRows && desc.around.extent <= kLongest);
}

Kernel BuildUnitLength(KernelSetup& setup, const UnitLengthDesc& desc) {
  const RowRoutines* simd = &ChooseRowRoutines();
  const AroundAxis rows = desc.around;
  if (rows.inner > 1 || HasShortRows(rows)) {
    return MapStrips(
        setup, rows,
        [simd, eps = desc.eps](const KernelCall& call, const Strip& strip, int64_t first) {
          float norms[kStripRows];
          SumOverStrip(*simd, simd->square, strip, strip.x, norms);
          simd->add(norms, 1, &eps, 0, norms, strip.rows);
          simd->sqrt(norms, norms, strip.rows);
          if (call.outputs.size() > 1) std::copy_n(norms, strip.rows, call.out<float>(1) + first);
          ApplyToStrip(simd->divide, strip, strip.x, norms);
        });
  }
  return [=, eps = desc.eps, dot = ChooseLineRoutines<float>().dot](const KernelCall& call) {
    call.ParallelFor(rows.outer, rows.extent, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = call.in<float>(0) + row * rows.extent;
        const float norm = std::sqrt(dot(x, x, rows.extent) + eps);
        if (call.outputs.size() > 1) call.out<float>(1)[row] = norm;
        simd->divide(x, 1, &norm, 0, call.out<float>() + row * rows.extent, rows.extent);
      }
    });
  };
}

bool IsUsualLrn(const NodeView& /*node*/, const ops::LrnDesc& desc) {
  return desc.beta == ops::LrnDesc::kUsualBeta;
}

template <typename T>
class Lrn {
 public:
  Lrn(KernelSetup& setup, const ops::LrnDesc& desc)
      : desc_(desc), margin_(std::min(desc.size / 2, desc.channels.extent - 1)) {
    for (int64_t k = -margin_; k <= margin_; ++k) neighbours_.push_back(k * desc.channels.inner);
    if (desc.channels.inner == 1)
      setup.ReserveLaneScratch((desc.channels.extent + 2 * margin_) * int64_t{sizeof(T)});
  }

  void operator()(const KernelCall& call) const {
    desc_.channels.inner == 1 ? RunOnPixels(call) : RunOnPlanes(call);
  }

 private:
  void Normalize(const KernelCall& call, const Lines<T>& lines, int64_t at, int64_t count) const {
    simd_->normalize(lines, T{desc_.alpha} / desc_.size, desc_.knorm, call.out<T>(1) + at,
                     call.out<T>() + at, count);
  }

  // The channels of each pixel are copied between zeros.
  void RunOnPixels(const KernelCall& call) const {
    const int64_t count = desc_.channels.extent;
    call.ParallelFor(
        desc_.channels.outer, 2 * count, [&](int64_t begin, int64_t end, std::byte* scratch) {
          T* const pixel = reinterpret_cast<T*>(scratch) + margin_;
          std::fill(pixel - margin_, pixel + count + margin_, T{0});
          for (int64_t at = begin * count; at < end * count; at += count) {
            std::copy_n(call.in<T>(0) + at, count, pixel);
            Normalize(call, {pixel, neighbours_.data(), std::ssize(neighbours_)}, at, count);
          }
        });
  }

  void RunOnPlanes(const KernelCall& call) const {
    const AroundAxis& around = desc_.channels;
    call.ParallelFor(
        around.outer * around.extent, 2 * around.inner, [&](int64_t begin, int64_t end) {
          for (int64_t plane = begin; plane < end; ++plane) {
            const int64_t below = std::min(margin_, plane % around.extent);
            const int64_t above = std::min(margin_, around.extent - 1 - plane % around.extent);
            const int64_t at = plane * around.inner;
            Normalize(call, {call.in<T>(0) + at, &neighbours_[margin_ - below], below + 1 + above},
                      at, around.inner);
          }
        });
  }

  ops::LrnDesc desc_;
  const LineRoutines<T>* simd_ = &ChooseLineRoutines<T>();
  int64_t margin_;
  std::vector<int64_t> neighbours_;
};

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
  AddPrimitiveKernel<ReduceDesc>(tx, {.name = "simd rows",
                                      .types = kAllFloat32,
                                      .build = BuildExtremeOfRows,
                                      .accepts = IsExtremeOfRows,
                                      .level = kTunedKernelLevel + 1});
  AddPrimitiveKernel<StandardizeDesc>(
      tx, {.name = "simd", .types = kAllFloat32, .build = BuildLayerNorm, .accepts = IsLayerNorm});
  AddPrimitiveKernel<UnitLengthDesc>(
      tx,
      {.name = "simd", .types = kAllFloat32, .build = BuildUnitLength, .accepts = SuitsUnitLength});
  AddPrimitiveKernel<ops::LrnDesc>(tx, {.name = "simd",
                                        .types = kAllReals,
                                        .build = ByRealType<Lrn, ops::LrnDesc>,
                                        .accepts = IsUsualLrn});
}

}  // namespace opreg::cpu
