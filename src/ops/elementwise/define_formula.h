// For operators whose parameters are also their function of one number, and their descriptor:
//
//   struct Scale {
//     void Declare(Fields& fields) { fields.Required("by", by, "The factor."); }
//     template <typename T>
//     OPREG_HD T operator()(T x) const { return x * by; }
//     float by = 1;
//   };
#ifndef OPREG_OPS_ELEMENTWISE_DEFINE_FORMULA_H_
#define OPREG_OPS_ELEMENTWISE_DEFINE_FORMULA_H_

#include <string>
#include <string_view>
#include <utility>

#include "opreg/primitive.h"
#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"

namespace opreg::ops {

template <typename Formula, typename T>
KernelBuilder Applying(int64_t cost) {
  return [cost](KernelSetup& setup) {
    const auto formula = setup.params<Formula>();
    return ForEach(setup.out().shape.size(), cost,
                   [=] OPREG_HD(int64_t i, const T* x, T* y) { y[i] = formula(x[i]); });
  };
}

// `cost` is roughly the number of scalar operations for one element.
template <typename Formula>
OpDef DefineFormula(Transaction& tx, std::string_view name, std::string description, int64_t cost,
                    SourceLocation where = SourceLocation::Here()) {
  OpDef op = DefineElementwise(tx, name, std::move(description), where);
  op.inputs({"data"}).params<Formula>().primitive(ParamsOf<Formula>);
  return op.same_shape().real_kernel(Applying<Formula, float>(cost),
                                     Applying<Formula, double>(cost));
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_ELEMENTWISE_DEFINE_FORMULA_H_
