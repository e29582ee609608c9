// NumPy mode's linalg.norm, of vectors and of matrices.
#include <cmath>

#include "ops/common/expanding.h"
#include "ops/common/reduction.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct NumpyNormParams : ReducedAxes {
  enum Flag : int64_t { kFlattened = -2, kByOrder = -1, kFrobenius = 1, kNuclear = 2 };
  void Declare(Fields& fields) {
    fields.Optional("ord", order, "The order of the norm, as in numpy.linalg.norm.");
    fields.Optional("axis", axes,
                    "The axis of the vectors, or the two of the matrices. By default "
                    "the last two.");
    fields.Optional("keepdims", keepdims, "Leave those axes in place, with extent 1.");
    fields
        .Optional("flag", flag,
                  "-2 flattens the input. For matrices, 1 is the Frobenius norm and 2 the nuclear.")
        .AtLeast(-2)
        .AtMost(2);
  }

  // With the axes spelled out. Throws Error if there is no such norm.
  NumpyNormParams For(const Shape& input) const {
    NumpyNormParams p = *this;
    if (flag == kFlattened) {
      p.axes.reset();
      return p;
    }
    if (!axes) p.axes = input.rank() >= 2 ? Ints{-2, -1} : Ints{0};
    Require(p.axes->size() == 1 || p.axes->size() == 2, "axis ", *p.axes,
            " must have one number for vectors, or two for matrices");
    for (int64_t& axis : *p.axes) axis = input.Axis(axis);
    const double size = std::abs(order);
    Require(p.is_of_matrices() || flag != kNuclear, "vectors have no nuclear norm");
    Require(!p.is_of_matrices() || size == 1 || size == 2 || std::isinf(size),
            "matrices have no norm of order ", order);
    return p;
  }
  bool is_of_matrices() const { return axes && axes->size() == 2; }

  double order = 2;
  int64_t flag = kByOrder;
};

ValueId EmitFold(Rewriter& rewriter, const char* op, ValueId x, const std::optional<Ints>& axes,
                 AttrDict attrs = {}) {
  attrs.insert({{"axis", axes ? Str(*axes) : "None"}, {"keepdims", "1"}});
  return rewriter.Emit(op, attrs, {x});
}

ValueId NormOfVectors(Rewriter& rewriter, ValueId x, const NumpyNormParams& p) {
  if (p.order == 1 || p.order == 2) {
    return EmitFold(rewriter, "norm", x, p.axes, {{"ord", Str(p.order)}});
  }
  if (p.order == 0) return EmitFold(rewriter, "_np_sum", rewriter.Cast(x, DType::kBool), p.axes);
  if (std::isinf(p.order)) {
    return EmitFold(rewriter, p.order > 0 ? "max" : "min", rewriter.Emit("abs", {}, {x}), p.axes);
  }
  const auto power = [&](ValueId base, double exponent) {
    return rewriter.Emit("_power_scalar", {{"scalar", Str(exponent)}}, {base});
  };
  const ValueId sizes = rewriter.Emit("abs", {}, {rewriter.Cast(x, DType::kFloat64)});
  return power(EmitFold(rewriter, "sum", power(sizes, p.order), p.axes), 1 / p.order);
}

ValueId NormOfMatrices(Rewriter& rewriter, const Node& node, const NumpyNormParams& p) {
  ValueId x = node.inputs[0];
  const char* extreme = p.order > 0 ? "max" : "min";
  const int64_t rows = p.axes->front();
  const int64_t columns = p.axes->back();
  if (p.flag != NumpyNormParams::kNuclear && std::abs(p.order) != 2) {
    const Ints summed = {std::isinf(p.order) ? columns : rows};
    return EmitFold(rewriter, extreme, EmitFold(rewriter, "norm", x, summed, {{"ord", "1"}}),
                    p.axes);
  }
  // A transpose has the same singular values.
  const int first = static_cast<int>(std::min(rows, columns));
  x = rewriter.MoveAxis(rewriter.MoveAxis(x, static_cast<int>(std::max(rows, columns)), -1), first,
                        -2);
  if (const Shape shape = rewriter.shape(x); shape[shape.rank() - 2] > shape.back()) {
    x = rewriter.MoveAxis(x, -2, -1);
  }
  const auto svd = MakeAttrs(rewriter.context().registry, "_npi_svd", *node.attrs, {});
  return EmitFold(rewriter, p.flag == NumpyNormParams::kNuclear ? "sum" : extreme,
                  rewriter.Emit(svd, {x})[1], Ints{-1});
}

ValueId ExpandNumpyNorm(Rewriter& rewriter, const Node& node) {
  const ValueId x = node.inputs[0];
  const NumpyNormParams p = node.attrs->params<NumpyNormParams>().For(rewriter.shape(x));
  const bool is_euclidean = p.flag == NumpyNormParams::kFlattened ||
                            (p.flag == NumpyNormParams::kFrobenius && p.is_of_matrices());
  if (is_euclidean || rewriter.shape(x).size() == 0) return EmitFold(rewriter, "norm", x, p.axes);
  return p.is_of_matrices() ? NormOfMatrices(rewriter, node, p) : NormOfVectors(rewriter, x, p);
}

}  // namespace

void RegisterMatrixNorm(Transaction& tx) {
  OpDef(tx, "_npi_norm", "A norm of vectors or of matrices, as in NumPy.")
      .inputs({"data"})
      .params<NumpyNormParams>()
      .output_shape([](const ShapeInference& shapes) {
        const Shape input = shapes.in(0);
        return OrOneElement(shapes, shapes.params<NumpyNormParams>().For(input).Reduce(input));
      })
      .set(kExpand, Expanding(ExpandNumpyNorm));
}

}  // namespace opreg::ops
