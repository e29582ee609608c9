// NumPy's kron and cross, which multiply elements without summing along an axis.

#include "ops/common/axes.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

Shape KronShape(const ShapeInference& shapes) {
  Shape result = WithRank(shapes.in(0), shapes.in(1).rank());
  const Shape b = WithRank(shapes.in(1), result.rank());
  for (int axis = 0; axis < result.rank(); ++axis) result[axis] *= b[axis];
  return result;
}

// Each axis of the result is one of a's, and within that one of b's.
ValueId ExpandKron(Rewriter& rewriter, const Node& node) {
  const Shape a = WithRank(rewriter.shape(node.inputs[0]), rewriter.shape(node.inputs[1]).rank());
  const Shape b = WithRank(rewriter.shape(node.inputs[1]), a.rank());
  Shape outer;
  Shape inner;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != 1) {
      outer.Append(a[axis]);
      inner.Append(1);
    }
    if (b[axis] != 1) {
      outer.Append(1);
      inner.Append(b[axis]);
    }
  }
  if (outer.rank() == 0) outer = inner = {1};
  return rewriter.Emit(
      "_npi_multiply", {},
      {rewriter.Reshape(node.inputs[0], outer), rewriter.Reshape(node.inputs[1], inner)});
}

struct CrossParams {
  void Declare(Fields& fields) {
    fields.Optional("axisa", axes[0], "The axis of a along which its vectors lie.");
    fields.Optional("axisb", axes[1], "That of b.");
    fields.Optional("axisc", result_axis, "That of the result.");
  }
  int64_t axes[2] = {-1, -1};
  int64_t result_axis = -1;
};

Shape CrossShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<CrossParams>();
  Shape batch;
  bool is_planar = true;
  for (const int i : {0, 1}) {
    const Shape shape = shapes.in(i);
    const int axis = shape.Axis(p.axes[i]);
    Require(shape[axis] == 2 || shape[axis] == 3, "axis ", axis, " of shape ", shape,
            " must have extent 2 or 3");
    is_planar = is_planar && shape[axis] == 2;
    batch = BroadcastShape(batch, shape.Without(axis));
  }
  if (is_planar) return OrOneElement(shapes, batch);
  return batch.Inserting(batch.Inserting(0, 3).Axis(p.result_axis), 3);
}

ValueId ExpandCross(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<CrossParams>();
  ValueId components[2][3];  // Each keeps a last axis of extent 1.
  bool is_planar = true;
  for (const int i : {0, 1}) {
    const ValueId vectors = rewriter.MoveAxis(node.inputs[i], static_cast<int>(p.axes[i]), -1);
    const int64_t extent = rewriter.shape(vectors).back();
    is_planar = is_planar && extent == 2;
    for (int k = 0; k < 3; ++k) {
      const AttrDict range = {{"axis", "-1"}, {"begin", Str(k)}, {"end", Str(k + 1)}};
      components[i][k] = k < extent ? rewriter.Emit("slice_axis", range, {vectors})
                                    : rewriter.Emit("zeros_like", {}, {components[i][0]});
    }
  }
  const auto determinant = [&](int j, int k) {
    const ValueId plus = rewriter.Emit("broadcast_mul", {}, {components[0][j], components[1][k]});
    const ValueId minus = rewriter.Emit("broadcast_mul", {}, {components[0][k], components[1][j]});
    return rewriter.Emit("elemwise_sub", {}, {plus, minus});
  };
  if (is_planar) return determinant(0, 1);
  const ValueId result = rewriter.Emit("Concat", {{"num_args", "3"}, {"dim", "-1"}},
                                       {determinant(1, 2), determinant(2, 0), determinant(0, 1)});
  return rewriter.MoveAxis(result, -1, static_cast<int>(p.result_axis));
}

}  // namespace

void RegisterKronCross(Transaction& tx) {
  OpDef(tx, "_npi_kron", "The Kronecker product: a copy of b for each element of a, times that.")
      .inputs({"a", "b"})
      .output_shape(KronShape)
      .set(kExpand, Expanding(ExpandKron));

  OpDef(tx, "_npi_cross",
        "Cross products of vectors of 3 elements, or of 2 and then a 0. If both have 2, only the "
        "last element of each product.")
      .inputs({"a", "b"})
      .params<CrossParams>()
      .output_shape(CrossShape)
      .set(kExpand, Expanding(ExpandCross));
}

}  // namespace opreg::ops
