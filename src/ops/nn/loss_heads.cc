// The ends of training graphs, other than those with a softmax. Inference computes no loss.
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/elementwise.h"
#include "ops/common/rules.h"
#include "ops/nn/labels.h"

namespace opreg::ops {
namespace {

struct RegressionParams {
  static void Declare(Fields& fields) { fields.Ignored({"grad_scale"}); }
};

void InferRegression(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (!data.is_known()) return;
  const Shape label = shapes.in(1);
  if (label.rank() > 0 && label[0] == data[0] && label.size() == data.size()) return;
  const int64_t per_sample = data.size(1, data.rank());
  if (data.rank() == 2 && per_sample == 1) return InferLabel(shapes, {{data[0]}, data});
  InferLabel(shapes, {data, {data[0], per_sample}});
}

OpDef DefineRegression(Transaction& tx, const std::string& name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .aliases({"_sparse_" + name})
      .inputs({"data", "label"})
      .params<RegressionParams>()
      .ignored_inputs({1})
      .shapes(InferRegression)
      .types(OutputTypeOfFirstInput);
}

std::optional<ValueId> LowerLogistic(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("Activation", {{"act_type", "sigmoid"}}, {node.inputs[0]});
}

struct SvmParams {
  static void Declare(Fields& fields) {
    fields.Ignored({"margin", "regularization_coefficient", "use_linear"});
  }
};

void InferSvm(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (data.is_known()) InferLabel(shapes, {OrOneElement(shapes, data.Without(data.rank() - 1))});
}

}  // namespace

void RegisterLossHeads(Transaction& tx) {
  DefineRegression(tx, "LinearRegressionOutput", "The data. Training adds a squared loss.").view();
  DefineRegression(tx, "MAERegressionOutput", "The data. Training adds an absolute loss.").view();

  const auto sigmoid = RowsOf([] OPREG_HD(std::floating_point auto x) { return Sigmoid(x); });
  DefineRegression(tx, "LogisticRegressionOutput",
                   "The sigmoid of the data. Training adds a cross-entropy loss.")
      .inplace_inputs({0})
      .set(kLower, LowerLogistic)
      .set(kLoweredTo, {"sigmoid"})
      .real_kernel([=](KernelSetup& setup) { return BuildUnary(setup, sigmoid.for_float); },
                   [=](KernelSetup& setup) { return BuildUnary(setup, sigmoid.for_double); });

  OpDef(tx, "SVMOutput", "The data. Training adds a hinge loss.")
      .inputs({"data", "label"})
      .params<SvmParams>()
      .ignored_inputs({1})
      .shapes(InferSvm)
      .types(OutputTypeOfFirstInput)
      .view();
}

}  // namespace opreg::ops
