// Functions of one number that have coefficients.
#include "ops/elementwise/formulas.h"

#include <cmath>

#include "ops/common/descriptors.h"
#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/elementwise/define_formula.h"
#include "ops/elementwise/functions.h"

namespace opreg::ops {
namespace {

template <typename T>
Kernel BuildDivSqrtDim(KernelSetup& setup) {
  const auto divisor = static_cast<T>(std::sqrt(setup.out().shape.back()));
  return ForEach(setup.out().shape.size(), 1,
                 [=] OPREG_HD(int64_t i, const T* x, T* y) { y[i] = x[i] / divisor; });
}

}  // namespace

void RegisterFormulas(Transaction& tx) {
  constexpr int64_t kCost = 3;
  DefineFormula<HardSigmoid>(tx, "hard_sigmoid", "alpha * x + beta, limited to [0, 1].", kCost);
  DefineFormula<SmoothL1>(tx, "smooth_l1", "A square near 0 that goes on as abs(x) does.", kCost)
      .aliases({"_npx_smooth_l1"});
  DefineFormula<Quadratic>(tx, "_contrib_quadratic", "a * x * x + b * x + c.", kCost);

  OpDef(tx, "_contrib_div_sqrt_dim", "Divides by the square root of the last extent.")
      .inputs({"data"})
      .shapes([](ShapeInference& shapes) {
        shapes.UnifyAll();
        RequireRank(shapes, 0, 1);
      })
      .inplace_inputs({0})
      .primitive([quotient = FindBinaryFunction("a / b").position](const NodeView& node) {
        return BinaryDesc{quotient, std::sqrt(static_cast<double>(node.out().shape.back()))};
      })
      .real_kernel(BuildDivSqrtDim<float>, BuildDivSqrtDim<double>)
      .integer_kernel(BuildDivSqrtDim<WrappingInt>);
}

}  // namespace opreg::ops
