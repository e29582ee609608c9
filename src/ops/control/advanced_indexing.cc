// data[indices], where the indices may be a mask. The shape of the result depends on their dtype,
// which is inferred after the shapes, so a probe finds it out.
#include "graph/shape_probe.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

constexpr int64_t kNoMask = -1;

void InferIndexed(ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const std::optional<int64_t> kept = Probed(shapes.node().attrs());
  if (!kept) return;
  const Shape data = shapes.in(0);
  shapes.set_out(0, kept == kNoMask ? shapes.in(1).Append(data.Without(0)) : data.With(0, *kept));
}

ValueId CountKept(Rewriter& rewriter, const Node& node) {
  if (rewriter.dtype(node.inputs[1]) == DType::kBool) {
    return rewriter.Emit("_np_sum", {}, {node.inputs[1]});
  }
  return EmitFull(rewriter, {1}, kNoMask, DType::kInt64);
}

ValueId ExpandIndexed(Rewriter& rewriter, const Node& node) {
  if (rewriter.dtype(node.inputs[1]) != DType::kBool) {
    return rewriter.Emit("take", {{"mode", "raise"}}, node.inputs);
  }
  const int64_t kept = rewriter.shape(node.outputs[0])[0];
  return rewriter.Emit("_contrib_boolean_mask", {{kProbed, Str(kept)}}, node.inputs);
}

}  // namespace

void RegisterAdvancedIndexing(Transaction& tx) {
  constexpr const char* kKeptProbe = "_opreg_rows_in_mask";
  OpDef(tx, "_npi_advanced_indexing", "The rows that the indices name, or that a mask keeps.")
      .inputs({"data", "indices"})
      .forward_shapes(InferIndexed)
      .types(OutputTypeOfFirstInput)
      .set(kShapeProbe, kKeptProbe)
      .set(kExpand, Expanding(ExpandIndexed));

  DefineProbe(tx, kKeptProbe, "How many rows a mask keeps, or -1 if the indices are no mask.")
      .inputs({"data", "indices"})
      .set(kExpand, Expanding(CountKept));
}

}  // namespace opreg::ops
