// tensorinv and tensorsolve, which see a tensor as a square matrix.
#include <algorithm>

#include "ops/common/axes.h"
#include "ops/common/expanding.h"
#include "ops/linalg/matrices.h"

namespace opreg::ops {
namespace {

// The extents of the columns, if the first `rows` axes number the rows.
Shape ColumnsOfSquare(const Shape& shape, int64_t rows) {
  rows = std::min<int64_t>(rows, shape.rank());
  Require(shape.size(0, rows) == shape.size(rows, shape.rank()), "the first ", rows,
          " axes of shape ", shape, " must hold as many elements as the others");
  return shape.Slice(rows, shape.rank());
}

struct TensorinvParams {
  void Declare(Fields& fields) {
    fields.Optional("ind", rows, "How many leading axes number the rows.").AtLeast(1);
  }
  int64_t rows = 2;
};

Shape ShapeOfTensorinv(const ShapeInference& shapes) {
  const Shape a = shapes.in(0);
  Shape columns = ColumnsOfSquare(a, shapes.params<TensorinvParams>().rows);
  return columns.Append(a.Slice(0, a.rank() - columns.rank()));
}

ValueId ExpandTensorinv(Rewriter& rewriter, const Node& node) {
  const ValueId a = rewriter.Cast(node.inputs[0], rewriter.dtype(node.outputs[0]));
  const int64_t order =
      ColumnsOfSquare(rewriter.shape(a), node.attrs->params<TensorinvParams>().rows).size();
  return rewriter.Emit("_linalg_inverse", {}, {rewriter.Reshape(a, {order, order})});
}

struct TensorsolveParams {
  void Declare(Fields& fields) {
    fields.Optional("a_axes", last, "Axes of a to move to the end first.");
  }
  Ints Permutation(const Shape& a) const {
    const std::vector<bool> moved = MarkAxes(a, last);
    Ints axes;
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (!moved[axis]) axes.push_back(axis);
    }
    for (const int64_t axis : last) axes.push_back(a.Axis(axis));
    return axes;
  }
  Ints last;
};

Shape ShapeOfTensorsolve(const ShapeInference& shapes) {
  const Shape b = shapes.in(1);
  const Ints axes = shapes.params<TensorsolveParams>().Permutation(shapes.in(0));
  const Shape a = Permuted(shapes.in(0), axes);
  // NumPy takes a.shape[b.ndim - a.ndim:], which wraps if b has as many axes as a.
  const Shape x = ColumnsOfSquare(a, a.rank() > b.rank() ? b.rank() : b.rank() - a.rank());
  Require(x.size() == b.size(), "b has shape ", b, ", but must have ", x.size(), " elements");
  return OrOneElement(shapes, x);
}

ValueId ExpandTensorsolve(Rewriter& rewriter, const Node& node) {
  const Ints axes =
      node.attrs->params<TensorsolveParams>().Permutation(rewriter.shape(node.inputs[0]));
  const ValueId a = rewriter.Emit("transpose", {{"axes", Str(axes)}}, {node.inputs[0]});
  const int64_t order = rewriter.shape(node.inputs[1]).size();
  return rewriter.Emit(
      "_npi_solve", {},
      {rewriter.Reshape(a, {order, order}), rewriter.Reshape(node.inputs[1], {order})});
}

}  // namespace

void RegisterTensorEquations(Transaction& tx) {
  OpDef(tx, "_npi_tensorinv", "The inverse of a tensor under tensordot.")
      .inputs({"a"})
      .params<TensorinvParams>()
      .output_shape(ShapeOfTensorinv)
      .types(OutputsAreFloats)
      .set(kExpand, Expanding(ExpandTensorinv));

  OpDef(tx, "_npi_tensorsolve", "The x for which tensordot(a, x, x.ndim) is b.")
      .inputs({"a", "b"})
      .params<TensorsolveParams>()
      .output_shape(ShapeOfTensorsolve)
      .types(OutputsAreFloats)
      .set(kExpand, Expanding(ExpandTensorsolve));
}

}  // namespace opreg::ops
