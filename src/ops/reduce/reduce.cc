// sum, mean, prod, max, min and their kin.
#include <cmath>

#include "ops/common/reduction.h"

namespace opreg::ops {
namespace {

struct ReduceParams : ReducedAxes {
  void Declare(Fields& fields) {
    DeclareAxes(fields);
    fields.Optional("exclude", exclude, "Reduce the axes that are not listed.");
  }
  void Check() {
    if (axes && axes->empty()) axes.reset();
  }
};

enum Variant { kTotal, kMean, kSkippingNan };

template <typename T, typename Fold, Variant kVariant>
Kernel BuildFold(const Reduction& reduction) {
  Require(reduction.count() > 0 || std::isfinite(Fold::kIdentity),
          "an empty axis has no largest or smallest element");
  const double divisor = kVariant == kMean ? static_cast<double>(reduction.count()) : 1;
  return Reduce<T, Fold>(
      reduction,
      [] OPREG_HD(double x) {
        return kVariant == kSkippingNan && std::isnan(x) ? Fold::kIdentity : x;
      },
      [=] OPREG_HD(double total) { return total / divisor; });
}

template <typename Fold, Variant kVariant = kTotal>
OpDef Define(Transaction& tx, std::string_view name, std::string description) {
  const auto builder = []<typename T>(T) {
    return [](KernelSetup& setup) {
      return BuildFold<T, Fold, kVariant>(ReductionOf<ReduceParams>(setup));
    };
  };
  return DefineReduction<ReduceParams>(tx, name, std::move(description))
      .real_kernel(builder(float{}), builder(double{}));
}

}  // namespace

void RegisterReduce(Transaction& tx) {
  Define<Sum>(tx, "sum", "The sum over some axes.").aliases({"sum_axis", "_sparse_sum"});
  Define<Sum, kMean>(tx, "mean", "The mean over some axes.").aliases({"_sparse_mean"});
  Define<Product>(tx, "prod", "The product over some axes.");
  Define<Largest>(tx, "max", "The largest element over some axes.").aliases({"max_axis"});
  Define<Smallest>(tx, "min", "The smallest element over some axes.").aliases({"min_axis"});
  Define<Sum, kSkippingNan>(tx, "nansum", "The sum over some axes, without the NaNs.");
  Define<Product, kSkippingNan>(tx, "nanprod", "The product over some axes, without the NaNs.");
}

}  // namespace opreg::ops
