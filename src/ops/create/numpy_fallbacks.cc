// The NumPy routines that MXNet itself writes in Python, and so saves as Custom nodes.
#include "base/integers.h"
#include "opreg/plugin.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

constexpr int kBelowPlugins = 1;

struct EmptyLikeParams {
  void Declare(Fields& fields) {
    fields.Optional("dtype", dtype, "The dtype of the output. By default the input's.");
    fields.Ignored({"order", "subok", "shape"});
  }
  std::optional<DType> dtype;
};

struct CyclicResizeParams {
  void Declare(Fields& fields) { fields.Required("new_shape", shape, "The extents.").AtLeast(0); }
  Ints shape;
};

ValueId ExpandZeros(Rewriter& rewriter, const Node& node) {
  return EmitFull(rewriter, rewriter.shape(node.outputs[0]), 0, rewriter.dtype(node.outputs[0]));
}

ValueId ExpandCyclicResize(Rewriter& rewriter, const Node& node) {
  const int64_t given = rewriter.shape(node.inputs[0]).size();
  const int64_t wanted = rewriter.shape(node.outputs[0]).size();
  if (given == 0 || wanted == 0) return ExpandZeros(rewriter, node);
  const ValueId cycles = rewriter.Emit("tile", {{"reps", Str(CeilDiv(wanted, given))}},
                                       {rewriter.Reshape(node.inputs[0], {given})});
  return rewriter.Emit("slice_axis", {{"axis", "0"}, {"begin", "0"}, {"end", Str(wanted)}},
                       {cycles});
}

struct MultivariateParams {
  void Declare(Fields& fields) {
    fields.Optional("size", size, "The shape of the draws from each distribution.").AtLeast(0);
  }
  Ints size;
};

Shape MultivariateShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  RequireRank(shapes, 1, 2);
  const Shape rows = shapes.in(1).Without(shapes.in(1).rank() - 1);
  Require(rows.back() == shapes.in(1).back() && rows.back() == shapes.in(0).back(),
          "a covariance of shape ", shapes.in(1), " does not fit a mean of shape ", shapes.in(0));
  return Shape(shapes.params<MultivariateParams>().size).Append(BroadcastShape(shapes.in(0), rows));
}

ValueId ExpandMultivariate(Rewriter& rewriter, const Node& node) {
  const Shape shape = rewriter.shape(node.outputs[0]);
  const AttrDict columns = {{"size", Str(Shape(shape).Append(1))},
                            {"dtype", Str(rewriter.dtype(node.outputs[0]))}};
  const ValueId noise = rewriter.Emit("_npi_matmul", {},
                                      {rewriter.Emit("_linalg_potrf", {}, {node.inputs[1]}),
                                       rewriter.Emit("_npi_normal", columns, {})});
  return rewriter.Emit("broadcast_add", {}, {node.inputs[0], rewriter.Reshape(noise, shape)});
}

OpDef DefineFallback(Transaction& tx, const char* op_type, const char* description,
                     ValueId (*emit)(Rewriter&, const Node&)) {
  const std::string name = Str("_npi_", op_type);
  tx.define(kCustomOpTypes, op_type, name, kBelowPlugins);
  return OpDef(tx, name, Str(description, " It runs Custom nodes of the op_type ", op_type, "."))
      .set(kExpand, Expanding(emit));
}

}  // namespace

void RegisterNumpyFallbacks(Transaction& tx) {
  tx.define(kCustomOpTypes, "unravel_index_fallback", "_unravel_index", kBelowPlugins);

  DefineFallback(tx, "empty_like_fallback", "Zeros in the shape of the input.", ExpandZeros)
      .inputs({"prototype"})
      .params<EmptyLikeParams>()
      .same_shape()
      .types([](TypeInference& types) {
        types.set_out(0, types.params<EmptyLikeParams>().dtype.value_or(types.in(0)));
      });

  DefineFallback(tx, "resize_fallback", "Fills a new shape with the elements, over and over.",
                 ExpandCyclicResize)
      .inputs({"a"})
      .params<CyclicResizeParams>()
      .output_shape([](const ShapeInference& shapes) {
        return Shape(shapes.params<CyclicResizeParams>().shape);
      });

  DefineFallback(tx, "mvn_fallback", "Draws from multivariate normal distributions.",
                 ExpandMultivariate)
      .inputs({"mean", "cov"})
      .params<MultivariateParams>()
      .output_shape(MultivariateShape)
      .types(AllFloats)
      .set(kIsRandom, [](const NodeView& /*node*/) { return true; });
}

}  // namespace opreg::ops
