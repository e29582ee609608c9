// sum, mean, prod, max, min and their kin.
#include <cmath>

#include "ops/common/descriptors.h"
#include "ops/common/flops.h"
#include "ops/common/numpy.h"
#include "ops/common/reduction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct FoldParams : ReducedAxes {
  std::optional<DType> dtype;
};

struct ReduceParams : FoldParams {
  void Declare(Fields& fields) {
    DeclareAxes(fields);
    fields.Optional("exclude", exclude, "Reduce the axes that are not listed.");
  }
  void Check() { TakeEmptyAsAll(); }
};

struct NumpyParams : FoldParams {
  void Declare(Fields& fields) {
    DeclareAxes(fields);
    fields.Optional("dtype", dtype, "The dtype of the output.");
    fields.Optional("initial", initial, "Must be None.");
  }
  void Check() const { Require(!initial, "'initial' must be None"); }

  std::optional<double> initial;
};

enum Variant { kTotal, kMean, kSkippingNan, kOfTruths, kOfSquares };

// As in MXNet, the sum wraps before it is divided. Where MXNet would also wrap the count, and so
// divide by nonsense or by 0, this is the true mean.
WrappingInt Mean(WrappingInt total, WrappingInt count, DType dtype) {
  return (count.Narrowed(dtype) == count ? total.Narrowed(dtype) : total) / count;
}
double Mean(double total, double count, DType /*dtype*/) { return total / count; }

// `dtype` is the one that the output has in the model.
template <typename T, typename Fold, Variant kVariant>
Kernel BuildFold(const Reduction& reduction, DType dtype) {
  using Total = Accumulator<T>;
  Require(reduction.count() > 0 || reduction.tiles() == 0 || std::isfinite(Fold::kIdentity),
          "an empty axis has no largest or smallest element");
  const auto count = static_cast<Total>(reduction.count());
  return Reduce<T, Fold>(
      reduction,
      [] OPREG_HD(Total x) -> Total {
        if (kVariant == kOfTruths) return x != 0;
        if (kVariant == kOfSquares) return x * x;
        return kVariant == kSkippingNan && IsNan(x) ? static_cast<Total>(Fold::kIdentity) : x;
      },
      [=] OPREG_HD(Total total) { return kVariant == kMean ? Mean(total, count, dtype) : total; });
}

template <typename Fold, Variant kVariant, typename Params>
std::optional<ReduceDesc> DescribeFold(const NodeView& node) {
  if (kVariant == kOfTruths || kVariant == kOfSquares) return std::nullopt;
  const ReduceDesc::Fold fold = std::is_same_v<Fold, Sum>       ? ReduceDesc::kSum
                                : std::is_same_v<Fold, Product> ? ReduceDesc::kProduct
                                : std::is_same_v<Fold, Largest> ? ReduceDesc::kLargest
                                                                : ReduceDesc::kSmallest;
  return ReduceDesc{node.params<Params>().Mark(node.in(0).shape), fold, kVariant == kMean,
                    kVariant == kSkippingNan};
}

template <typename Fold, Variant kVariant = kTotal, typename Params = ReduceParams>
OpDef Define(Transaction& tx, std::string_view name, std::string description,
             const char* input = "data") {
  const auto builder = []<typename T>(T) {
    return [](KernelSetup& setup) {
      return BuildFold<T, Fold, kVariant>(
          ReductionOf<Params>(setup),
          setup.params<Params>().dtype.value_or(UnconvertedType(setup)));
    };
  };
  return DefineReduction<Params>(tx, name, std::move(description), input)
      .set(kFlops, FlopsOfReading)
      .primitive(DescribeFold<Fold, kVariant, Params>)
      .real_kernel(builder(float{}), builder(double{}))
      .integer_kernel(builder(WrappingInt{}));
}

// `natural` gives the output's dtype from the input's, unless a parameter does.
template <typename Fold, Variant kVariant = kTotal>
OpDef DefineNumpy(Transaction& tx, std::string_view name, const char* result,
                  DType (*natural)(DType)) {
  return Define<Fold, kVariant, NumpyParams>(tx, name, Str(result, " over some axes, as in NumPy."),
                                             "a")
      .types([=](TypeInference& types) {
        types.set_out(0, types.params<NumpyParams>().dtype.value_or(natural(types.in(0))));
      });
}

DType SameType(DType dtype) { return dtype; }
DType BoolType(DType /*dtype*/) { return DType::kBool; }

}  // namespace

void RegisterReduce(Transaction& tx) {
  Define<Sum>(tx, "sum", "The sum over some axes.").aliases({"sum_axis", "_sparse_sum"});
  Define<Sum, kMean>(tx, "mean", "The mean over some axes.").aliases({"_sparse_mean"});
  Define<Product>(tx, "prod", "The product over some axes.");
  Define<Largest>(tx, "max", "The largest element over some axes.").aliases({"max_axis"});
  Define<Smallest>(tx, "min", "The smallest element over some axes.").aliases({"min_axis"});
  Define<Sum, kSkippingNan>(tx, "nansum", "The sum over some axes, without the NaNs.");
  Define<Product, kSkippingNan>(tx, "nanprod", "The product over some axes, without the NaNs.");
  Define<Sum, kOfSquares>(tx, "_square_sum", "The sum of the squares over some axes.");

  DefineNumpy<Sum>(tx, "_np_sum", "The sum", TypeOfSum).aliases({"_npi_sum"});
  DefineNumpy<Sum, kMean>(tx, "_npi_mean", "The mean", TypeOfQuotient);
  DefineNumpy<Product>(tx, "_np_prod", "The product", TypeOfSum)
      .aliases({"_np_product", "_npi_prod"});
  DefineNumpy<Largest>(tx, "_np_max", "The largest element", SameType)
      .aliases({"_np_amax", "_npi_max", "_npi_amax"});
  DefineNumpy<Smallest>(tx, "_np_min", "The smallest element", SameType)
      .aliases({"_np_amin", "_npi_min", "_npi_amin"});
  DefineNumpy<Product, kOfTruths>(tx, "_np_all", "Whether no element is 0", BoolType)
      .aliases({"_npi_all"});
  DefineNumpy<Sum, kOfTruths>(tx, "_np_any", "Whether an element is not 0", BoolType)
      .aliases({"_np_sometrue", "_npi_any"});
}

}  // namespace opreg::ops
