#include "ops/common/expanding.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

ValueId ExpandCrossEntropy(Rewriter& rewriter, const Node& node) {
  ValueId x = rewriter.Emit("softmax", {}, {node.inputs[0]});
  x = rewriter.Emit("pick", {}, {x, node.inputs[1]});
  x = rewriter.Emit("_maximum_scalar", {{"scalar", "1e-8"}}, {x});
  for (const char* op : {"log", "sum", "negative"}) x = rewriter.Emit(op, {}, {x});
  return x;
}

}  // namespace

void RegisterCrossEntropy(Transaction& tx) {
  OpDef(tx, "softmax_cross_entropy",
        "The sum over the rows of -log(softmax(row)[label]). No probability counts as below 1e-8.")
      .inputs({"data", "label"})
      .shapes([](ShapeInference& shapes) {
        shapes.set_in(0, Shape::OfRank(2));
        shapes.set_in(1, {shapes.in(0)[0]});
        shapes.set_out(0, {1});
      })
      .types(FloatData)
      .set(kExpand, Expanding(ExpandCrossEntropy));
}

}  // namespace opreg::ops
