// NumPy mode's functions of one number that have coefficients: around, nan_to_num and polyval.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/common/rules.h"
#include "ops/elementwise/define_formula.h"

namespace opreg::ops {
namespace {

struct Around {
  void Declare(Fields& fields) {
    fields.Optional("decimals", decimals, "The digits to keep after the point. May be negative.");
  }
  void Check() {
    constexpr int64_t kMostDigits = 700;  // Moves any float64 to infinity or to 0.
    decimals = std::clamp(decimals, -kMostDigits, kMostDigits);
  }

  // The point moves a digit at a time, as in MXNet, since that decides what counts as a half.
  template <typename T>
  OPREG_HD static T Shifted(T x, int64_t digits) {
    for (; digits > 0; --digits) x *= 10;
    for (; digits < 0; ++digits) x = x / 10;
    return x;
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    const T shifted = Shifted(x, decimals);
    return std::isinf(shifted) ? x : Shifted(std::nearbyint(shifted), -decimals);
  }
  OPREG_HD WrappingInt operator()(WrappingInt x) const {
    return decimals >= 0 ? x : Shifted(Shifted(x, decimals), -decimals);
  }

  int64_t decimals = 0;
};

struct NanToNumParams {
  void Declare(Fields& fields) {
    fields.Optional("nan", nan, "Replaces NaN.");
    fields.Optional("posinf", highest, "Replaces +inf. By default the dtype's largest number.");
    fields.Optional("neginf", lowest, "Replaces -inf. By default the dtype's lowest number.");
    fields.Ignored({"copy"});
  }
  double nan = 0;
  std::optional<double> highest;
  std::optional<double> lowest;
};

double LargestFloat(DType dtype) {
  if (dtype == DType::kFloat16) return 0x1.ffcp15;
  if (dtype == DType::kBfloat16) return 0x1.fep127;
  return dtype == DType::kFloat64 ? std::numeric_limits<double>::max()
                                  : std::numeric_limits<float>::max();
}

template <typename T>
Kernel BuildNanToNum(KernelSetup& setup) {
  const auto& p = setup.params<NanToNumParams>();
  const double largest = LargestFloat(UnconvertedType(setup));
  const auto nan = static_cast<T>(p.nan);
  const auto highest = static_cast<T>(p.highest.value_or(largest));
  const auto lowest = static_cast<T>(p.lowest.value_or(-largest));
  return ForEach(setup.out().shape.size(), 1, [=] OPREG_HD(int64_t i, const T* x, T* y) {
    y[i] = x[i];
    if constexpr (std::is_floating_point_v<T>) {
      if (!std::isfinite(y[i])) y[i] = y[i] > 0 ? highest : y[i] < 0 ? lowest : nan;
    }
  });
}

template <typename T>
Kernel BuildPolyval(KernelSetup& setup) {
  const int64_t terms = setup.in(0).shape[0];
  return ForEach(setup.out().shape.size(), 1 + terms,
                 [=] OPREG_HD(int64_t i, const T* coefficients, const T* x, T* y) {
                   Accumulator<T> sum = 0;
                   for (int64_t k = 0; k < terms; ++k) sum = sum * x[i] + coefficients[k];
                   y[i] = static_cast<T>(sum);
                 });
}

}  // namespace

void RegisterNumpyFormulas(Transaction& tx) {
  constexpr int64_t kCost = 8;
  DefineElementwise(tx, "_npi_around", "Rounds to some decimals, halves to even. Integers are cut.")
      .inputs({"x"})
      .params<Around>()
      .same_shape()
      .real_kernel(Applying<Around, float>(kCost), Applying<Around, double>(kCost))
      .integer_kernel(Applying<Around, WrappingInt>(kCost));

  DefineElementwise(tx, "_npi_nan_to_num", "Replaces NaN and the infinities with numbers.")
      .inputs({"data"})
      .params<NanToNumParams>()
      .same_shape()
      .real_kernel(BuildNanToNum<float>, BuildNanToNum<double>)
      .integer_kernel(BuildNanToNum<WrappingInt>);

  OpDef(tx, "_npi_polyval",
        "The polynomial at each x. Its coefficients start at the highest power.")
      .inputs({"p", "x"})
      .shapes([](ShapeInference& shapes) {
        RequireRank(shapes, 0, 1, 1);
        shapes.Unify(1, 0);
      })
      .real_kernel(BuildPolyval<float>, BuildPolyval<double>)
      .integer_kernel(BuildPolyval<WrappingInt>);
}

}  // namespace opreg::ops
