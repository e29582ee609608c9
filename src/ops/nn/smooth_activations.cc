// MXNet 2.0's activations. They are made of those that have tuned kernels.
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

ValueId Softplus(Rewriter& rewriter, ValueId x) {
  return rewriter.Emit("Activation", {{"act_type", "softrelu"}}, {x});
}

ValueId AtLeastFloat32(Rewriter& rewriter, ValueId x) {
  return rewriter.dtype(x) == DType::kFloat64 ? x : rewriter.Cast(x, DType::kFloat32);
}

ValueId ExpandMish(Rewriter& rewriter, const Node& node) {
  const ValueId x = AtLeastFloat32(rewriter, node.inputs[0]);
  return rewriter.Emit("elemwise_mul", {}, {x, rewriter.Emit("tanh", {}, {Softplus(rewriter, x)})});
}

ValueId ExpandLogSigmoid(Rewriter& rewriter, const Node& node) {
  const ValueId opposite =
      rewriter.Emit("negative", {}, {AtLeastFloat32(rewriter, node.inputs[0])});
  return rewriter.Emit("negative", {}, {Softplus(rewriter, opposite)});
}

}  // namespace

void RegisterSmoothActivations(Transaction& tx) {
  const auto define = [&](const char* name, const char* formula, FExpand expand) {
    OpDef(tx, name, Str(formula, ". A file may also have it as the act_type of an Activation."))
        .aliases({Str("_sparse_", name)})
        .inputs({"data"})
        .same_shape()
        .set(kExpand, std::move(expand));
  };
  define("mish", "x * tanh(log(1 + exp(x)))", Expanding(ExpandMish));
  define("log_sigmoid", "-log(1 + exp(-x))", Expanding(ExpandLogSigmoid));
}

}  // namespace opreg::ops
