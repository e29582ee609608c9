// The float computations of MXNet 2.0's fused self-attention. Its input has the shape (batch,
// steps, 3 * heads * width): all queries, then all keys, then all values.
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct SplitAttentionParams {
  void Declare(Fields& fields) {
    fields.Required("heads", heads, "The number of heads.").AtLeast(1);
  }
  int64_t heads = 1;
};

enum Projection { kQueries, kKeys, kValues };

// (batch, heads, steps, steps), from the last input.
Shape SplitScoresShape(const ShapeInference& shapes) {
  const int last = shapes.num_inputs() - 1;
  RequireRank(shapes, last, 3, 3);
  const Shape all = shapes.in(last);
  const int64_t heads = shapes.params<SplitAttentionParams>().heads;
  Require(all[2] % (3 * heads) == 0, "the last extent of ", all, " must be a multiple of ",
          3 * heads);
  return {all[0], heads, all[1], all[1]};
}

Shape SplitValuesShape(const ShapeInference& shapes) {
  Require(shapes.in(0) == SplitScoresShape(shapes), "the attention has shape ", shapes.in(0),
          ", but must have shape ", SplitScoresShape(shapes));
  return shapes.in(1).With(2, shapes.in(1)[2] / 3);
}

// As (batch, heads, steps, width).
ValueId EmitProjection(Rewriter& rewriter, const Node& node, Projection which) {
  const Shape all = rewriter.shape(node.inputs.back());
  const int64_t heads = node.attrs->params<SplitAttentionParams>().heads;
  const int64_t third = all[2] / 3;
  const ValueId part = rewriter.Emit(
      "slice_axis",
      {{"axis", "2"}, {"begin", Str(which * third)}, {"end", Str((which + 1) * third)}},
      {node.inputs.back()});
  return rewriter.MoveAxis(rewriter.Reshape(part, {all[0], all[1], heads, third / heads}), 2, 1);
}

ValueId ExpandSplitScores(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit(
      "batch_dot", {{"transpose_b", "1"}},
      {EmitProjection(rewriter, node, kQueries), EmitProjection(rewriter, node, kKeys)});
}

ValueId ExpandSplitValues(Rewriter& rewriter, const Node& node) {
  const ValueId values = EmitProjection(rewriter, node, kValues);
  return rewriter.MoveAxis(rewriter.Emit("batch_dot", {}, {node.inputs[0], values}), 1, 2);
}

}  // namespace

void RegisterSplitAttention(Transaction& tx) {
  OpDef(tx, "_opreg_selfatt_qk", "Each head's queries times its keys.")
      .inputs({"queries_keys_values"})
      .params<SplitAttentionParams>()
      .output_shape(SplitScoresShape)
      .set(kExpand, Expanding(ExpandSplitScores));

  OpDef(tx, "_opreg_selfatt_valatt", "Each head's values, weighted by the attention.")
      .inputs({"attention", "queries_keys_values"})
      .params<SplitAttentionParams>()
      .output_shape(SplitValuesShape)
      .set(kExpand, Expanding(ExpandSplitValues));
}

}  // namespace opreg::ops
