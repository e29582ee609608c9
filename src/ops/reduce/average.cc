// NumPy mode's weighted average.
#include "ops/common/expanding.h"
#include "ops/common/reduction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct AverageParams : ReducedAxes {
  void Declare(Fields& fields) {
    fields.Optional("axis", axes, "The axes to reduce. By default all.");
    fields.Optional("returned", shows_total, "Also give the sum of the weights.");
    fields.Optional("weighted", is_weighted, "Whether there are weights.");
  }
  int64_t num_inputs() const { return is_weighted ? 2 : 1; }
  int64_t num_visible() const { return shows_total ? 2 : 1; }

  bool shows_total = false;
  bool is_weighted = true;
};

void InferAverage(ShapeInference& shapes) {
  const auto& p = shapes.params<AverageParams>();
  const Shape data = shapes.in(0);
  shapes.set_out(0, OrOneElement(shapes, p.Reduce(data)));
  if (p.is_weighted && shapes.in(1) == data) return shapes.set_out(1, shapes.out(0));
  Require(!p.is_weighted || (p.axes && p.axes->size() == 1 &&
                             shapes.in(1) == Shape{data[data.Axis(p.axes->front())]}),
          "the weights must have the shape ", data,
          " of a, or be a vector along the one axis given");
  shapes.set_out(1, OrOneElement(shapes, {}));
}

std::vector<ValueId> ExpandAverage(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<AverageParams>();
  const ValueId x = node.inputs[0];
  const Shape data = rewriter.shape(x);
  const AttrDict attrs = {{"axis", p.axes ? Str(*p.axes) : "None"},
                          {"keepdims", "1"},
                          {"dtype", Str(rewriter.dtype(x))}};
  ValueId average = 0;
  ValueId total = 0;
  if (p.is_weighted) {
    ValueId weights = node.inputs[1];
    if (rewriter.shape(weights) != data) {
      const int axis = data.Axis(p.axes->front());
      weights = rewriter.Reshape(weights, Shape::OfRank(data.rank(), 1).With(axis, data[axis]));
    }
    total = rewriter.Emit("_np_sum", attrs, {weights});
    const ValueId products = rewriter.Emit("broadcast_mul", {}, {x, weights});
    average =
        rewriter.Emit("broadcast_div", {}, {rewriter.Emit("_np_sum", attrs, {products}), total});
  } else {
    const auto count = static_cast<double>(Reduction(data, p.Mark(data)).count());
    total = EmitFull(rewriter, {}, count, rewriter.dtype(x));
    average = rewriter.Emit("_npi_mean", attrs, {x});
  }
  return {rewriter.Reshape(average, rewriter.shape(node.outputs[0])),
          rewriter.Reshape(total, rewriter.shape(node.outputs[1]))};
}

}  // namespace

void RegisterAverage(Transaction& tx) {
  OpDef(tx, "_npi_average", "The weighted mean over some axes, and the sum of the weights.")
      .inputs({"a", "weights"}, CountOf(&AverageParams::num_inputs))
      .params<AverageParams>()
      .outputs({"output0", "output1"})
      .visible_outputs(CountOf(&AverageParams::num_visible))
      .forward_shapes(InferAverage)
      .set(kExpand, ExpandAverage);
}

}  // namespace opreg::ops
