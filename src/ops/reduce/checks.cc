// Operators that answer a question about whole tensors with yes or no.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

Shape OneAnswer(const ShapeInference& shapes) { return OrOneElement(shapes, {}); }

// A kernel whose output says whether holds(call, i) for all i below `count`.
template <typename Test>
Kernel WhetherAll(const KernelSetup& setup, int64_t count, const Test& holds) {
  return [=, dtype = setup.out().dtype](const KernelCall& call) {
    int64_t i = 0;
    while (i < count && holds(call, i)) ++i;
    StoreElement(call.out(), dtype, 0, int{i == count});
  };
}

struct AllCloseParams {
  void Declare(Fields& fields) {
    fields.Optional("rtol", rtol, "The share of abs(b) by which they may differ.");
    fields.Optional("atol", atol, "And this much more.");
    fields.Optional("equal_nan", equal_nan, "Whether NaN is close to NaN.");
  }
  bool operator()(double a, double b) const {
    if (std::isfinite(a) && std::isfinite(b)) return std::abs(a - b) <= atol + rtol * std::abs(b);
    return a == b || (equal_nan && std::isnan(a) && std::isnan(b));
  }
  bool operator()(WrappingInt a, WrappingInt b) const {
    const uint64_t distance = (std::max(a, b) - std::min(a, b)).bits();
    return static_cast<double>(distance) <= atol + rtol * static_cast<double>(b.magnitude());
  }

  float rtol = 1e-5F;
  float atol = 1e-8F;
  bool equal_nan = true;
};

template <typename T>
Kernel BuildAllCloseOf(const KernelSetup& setup) {
  return WhetherAll(setup, setup.in(0).shape.size(),
                    [are_close = setup.params<AllCloseParams>(), dtype = setup.in(0).dtype](
                        const KernelCall& call, int64_t i) {
                      return are_close(LoadElement<T>(call.in(0), dtype, i),
                                       LoadElement<T>(call.in(1), dtype, i));
                    });
}

template <typename T>
void UnifyOperands(Inference<T>& node) {
  node.set_in(1, node.in(0));
  node.set_in(0, node.in(1));
}

struct AllFiniteParams {
  static void Declare(Fields& fields) { fields.Ignored({"init_output"}); }
};

struct MultiAllFiniteParams {
  void Declare(Fields& fields) {
    fields.Optional("num_arrays", count, "The number of inputs.").AtLeast(1);
    AllFiniteParams::Declare(fields);
  }
  int64_t count = 1;
};

Kernel BuildAllFinite(KernelSetup& setup) {
  std::vector<std::pair<DType, int64_t>> tensors;
  tensors.reserve(setup.num_inputs());
  for (int i = 0; i < setup.num_inputs(); ++i) {
    tensors.emplace_back(setup.in(i).dtype, setup.in(i).shape.size());
  }
  return WhetherAll(setup, setup.num_inputs(), [tensors](const KernelCall& call, int64_t input) {
    const auto [dtype, size] = tensors[input];
    for (int64_t i = 0; i < size; ++i) {
      if (!std::isfinite(LoadElement<double>(call.in(input), dtype, i))) return false;
    }
    return true;
  });
}

OpDef DefineAllFinite(Transaction& tx, const char* name, const char* inputs) {
  return OpDef(tx, name, Str("1 if no element of ", inputs, " is infinite or NaN, else 0."))
      .output_shape([](const ShapeInference&) { return Shape{1}; })
      .types(OutputIs<DType::kFloat32>)
      .kernel(BuildAllFinite);
}

struct ConstraintParams {
  void Declare(Fields& fields) { fields.Optional("msg", message, "The text of the error."); }
  std::string message = "Constraint violated.";
};

Kernel BuildConstraintCheck(KernelSetup& setup) {
  return WhetherAll(setup, setup.in(0).shape.size(),
                    [message = setup.params<ConstraintParams>().message, dtype = setup.in(0).dtype](
                        const KernelCall& call, int64_t i) {
                      Require(LoadElement<Bool>(call.in(0), dtype, i).byte != 0, message);
                      return true;
                    });
}

// Decided by the graph, so that the answer does not depend on how memory was planned.
ValueId WhetherShared(Rewriter& rewriter, const Node& node) {
  const bool is_shared =
      node.inputs[0] == node.inputs[1] && rewriter.shape(node.inputs[0]).size() > 0;
  return EmitFull(rewriter, {}, is_shared ? 1 : 0, DType::kBool);
}

}  // namespace

void RegisterChecks(Transaction& tx) {
  OpDef(tx, "_contrib_allclose", "1 if abs(a - b) <= atol + rtol * abs(b) everywhere, else 0.")
      .inputs({"a", "b"})
      .params<AllCloseParams>()
      .shapes([](ShapeInference& shapes) {
        UnifyOperands(shapes);
        shapes.set_out(0, OneAnswer(shapes));
      })
      .types([](TypeInference& types) {
        UnifyOperands(types);
        types.set_out(0, DType::kUint8);
      })
      .kernel([](KernelSetup& setup) {
        return IsFloat(setup.in(0).dtype) ? BuildAllCloseOf<double>(setup)
                                          : BuildAllCloseOf<int64_t>(setup);
      });

  DefineAllFinite(tx, "all_finite", "the input")
      .aliases({"_npi_all_finite"})
      .inputs({"data"})
      .params<AllFiniteParams>();
  DefineAllFinite(tx, "multi_all_finite", "any input")
      .aliases({"_npi_multi_all_finite"})
      .variadic_inputs(CountOf(&MultiAllFiniteParams::count))
      .params<MultiAllFiniteParams>();

  OpDef(tx, "_npx_constraint_check", "True if all elements are. Otherwise the pass fails.")
      .inputs({"input"})
      .params<ConstraintParams>()
      .output_shape(OneAnswer)
      .types(OutputIs<DType::kBool>)
      .kernel(BuildConstraintCheck);

  OpDef(tx, "_npi_share_memory", "Whether a and b are one and the same tensor.")
      .inputs({"a", "b"})
      .ignored_inputs({0, 1})
      .output_shape(OneAnswer)
      .types(OutputIs<DType::kBool>)
      .set(kExpand, Expanding(WhetherShared));
}

}  // namespace opreg::ops
