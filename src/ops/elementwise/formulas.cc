// Functions of one number that have coefficients.
#include <cmath>

#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// Each is its own parameter struct.
struct HardSigmoid {
  void Declare(Fields& fields) {
    fields.Optional("alpha", alpha, "The slope.");
    fields.Optional("beta", beta, "The value at 0.");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    return Minimum<T>(Relu(alpha * x + beta), 1);
  }
  float alpha = 0.2F;
  float beta = 0.5F;
};

struct SmoothL1 {
  void Declare(Fields& fields) {
    fields.Optional("scalar", sigma, "The square ends where abs(x) is 1 / scalar^2.");
    fields.Ignored({"is_int"});
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    const auto scale = static_cast<T>(sigma * sigma);
    return std::abs(x) * scale > 1 ? std::abs(x) - 1 / (2 * scale) : x * x * scale / 2;
  }
  double sigma = 1;
};

struct Quadratic {
  void Declare(Fields& fields) {
    fields.Optional("a", a, "The coefficient of x * x.");
    fields.Optional("b", b, "The coefficient of x.");
    fields.Optional("c", c, "The constant.");
  }
  template <typename T>
  OPREG_HD T operator()(T x) const {
    return x * (a * x + b) + c;
  }
  float a = 0;
  float b = 0;
  float c = 0;
};

template <typename Formula, typename T>
Kernel BuildFormula(KernelSetup& setup) {
  constexpr int64_t kCost = 3;
  const auto formula = setup.params<Formula>();
  return ForEach(setup.out().shape.size(), kCost,
                 [=] OPREG_HD(int64_t i, const T* x, T* y) { y[i] = formula(x[i]); });
}

template <typename Formula>
OpDef DefineFormula(Transaction& tx, std::string_view name, std::string description) {
  OpDef op = DefineElementwise(tx, name, std::move(description));
  op.inputs({"data"}).params<Formula>();
  return op.same_shape().real_kernel(BuildFormula<Formula, float>, BuildFormula<Formula, double>);
}

template <typename T>
Kernel BuildDivSqrtDim(KernelSetup& setup) {
  const T divisor = std::sqrt(static_cast<T>(setup.out().shape.back()));
  return ForEach(setup.out().shape.size(), 1,
                 [=] OPREG_HD(int64_t i, const T* x, T* y) { y[i] = x[i] / divisor; });
}

}  // namespace

void RegisterFormulas(Transaction& tx) {
  DefineFormula<HardSigmoid>(tx, "hard_sigmoid", "alpha * x + beta, limited to [0, 1].");
  DefineFormula<SmoothL1>(tx, "smooth_l1", "A square near 0 that goes on as abs(x) does.")
      .aliases({"_npx_smooth_l1"});
  DefineFormula<Quadratic>(tx, "_contrib_quadratic", "a * x * x + b * x + c.");

  OpDef(tx, "_contrib_div_sqrt_dim", "Divides by the square root of the last extent.")
      .inputs({"data"})
      .shapes([](ShapeInference& shapes) {
        shapes.UnifyAll();
        RequireRank(shapes, 0, 1);
      })
      .types(AllFloats)
      .inplace_inputs({0})
      .real_kernel(BuildDivSqrtDim<float>, BuildDivSqrtDim<double>);
}

}  // namespace opreg::ops
