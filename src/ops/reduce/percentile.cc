#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/reduction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct PercentileParams : ReducedAxes {
  enum Method { kLinear, kLower, kHigher, kMidpoint, kNearest };
  void Declare(Fields& fields) {
    DeclareAxes(fields);
    fields.Optional("interpolation", method, {"linear", "lower", "higher", "midpoint", "nearest"},
                    "What to give between two elements.");
    fields.Optional("q_scalar", percent, "The percentage, instead of the input q.")
        .AtLeast(0)
        .AtMost(100);
  }
  int64_t num_inputs() const { return percent ? 1 : 2; }

  Method method = kLinear;
  std::optional<double> percent;
};

Shape ShapeOfPercentile(const ShapeInference& shapes) {
  Shape percents;
  if (shapes.num_inputs() > 1) {
    RequireRank(shapes, 1, 0, 1);
    percents = shapes.in(1);
  }
  const Shape output = percents.Append(shapes.params<PercentileParams>().Reduce(shapes.in(0)));
  Require(shapes.in(0).size() > 0 || output.size() == 0, "an empty axis has no percentiles");
  return OrOneElement(shapes, output);
}

double Percentile(std::span<const double> sorted, double percent, PercentileParams::Method method) {
  double rank = percent * static_cast<double>(sorted.size() - 1) / 100;
  // MXNet finds the rank in float32, so a percentage such as 0.29 * 100 must not miss its element.
  if (std::abs(rank - std::round(rank)) <= rank * 0x1p-24) rank = std::round(rank);
  const double below = std::floor(rank);
  const double low = sorted[static_cast<size_t>(below)];
  const double high = sorted[static_cast<size_t>(std::ceil(rank))];
  if (low == high) return low;
  switch (method) {
    case PercentileParams::kLower:
      return low;
    case PercentileParams::kHigher:
      return high;
    case PercentileParams::kNearest:
      return rank - below < 0.5 ? low : high;
    default:
      const double share = method == PercentileParams::kMidpoint ? 0.5 : rank - below;
      return low * (1 - share) + high * share;
  }
}

// NaN counts as the highest, as in sort.
Kernel BuildPercentile(KernelSetup& setup) {
  constexpr int64_t kCostPerElement = 32;
  const auto& p = setup.params<PercentileParams>();
  const Reduction reduction = ReductionOf<PercentileParams>(setup);
  const int64_t percents = p.percent ? 1 : setup.in(1).shape.size();
  const int64_t rows = setup.out().shape.size() / percents;
  setup.ReserveLaneScratch(reduction.count() * int64_t{sizeof(double)});
  return [=, method = p.method, fixed = p.percent, x_dtype = setup.in(0).dtype,
          q_dtype = setup.in(setup.num_inputs() - 1).dtype,
          y_dtype = setup.out().dtype](const KernelCall& call) {
    const auto run = [&](int64_t begin, int64_t end, std::byte* scratch) {
      const std::span sorted(reinterpret_cast<double*>(scratch), reduction.count());
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t k = 0; k < reduction.count(); ++k) {
          sorted[k] = LoadElement<double>(call.in(0), x_dtype, reduction.Offset(row, k));
        }
        std::sort(sorted.begin(),
                  std::partition(sorted.begin(), sorted.end(), std::not_fn(IsNan<double>)));
        for (int64_t i = 0; i < percents; ++i) {
          const double q = fixed ? *fixed : LoadElement<double>(call.in(1), q_dtype, i);
          Require(q >= 0 && q <= 100, "a percentage is ", q, ", but must be from 0 to 100");
          StoreElement(call.out(), y_dtype, i * rows + row, Percentile(sorted, q, method));
        }
      }
    };
    call.ParallelFor(rows, reduction.count() * kCostPerElement, run);
  };
}

}  // namespace

void RegisterPercentile(Transaction& tx) {
  OpDef(tx, "_npi_percentile", "The percentiles over some axes. Those of q run along axis 0.")
      .inputs({"a", "q"}, CountOf(&PercentileParams::num_inputs))
      .params<PercentileParams>()
      .output_shape(ShapeOfPercentile)
      .types([](TypeInference& types) {
        if (types.in(0) == DType::kUnknown) return;
        types.set_out(0, types.in(0) == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
      })
      .kernel(BuildPercentile);
}

}  // namespace opreg::ops
