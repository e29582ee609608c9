// Operators that take diagonals, or make a matrix of one.
#include <algorithm>
#include <cstdlib>

#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct Diagonal {
  void DeclareOffset(Fields& fields, std::string_view key) {
    fields.Optional(key, k, "Which diagonal: positive ones are above the main one.");
  }
  void DeclareAxes(Fields& fields) {
    fields.Optional("axis1", row_axis, "The axis of the matrices' rows.");
    fields.Optional("axis2", column_axis, "The axis of their columns.");
  }
  int64_t first_row() const { return std::max<int64_t>(-k, 0); }
  int64_t first_column() const { return std::max<int64_t>(k, 0); }

  // `list` has a number for each axis. Those of the matrices give way to `last`.
  Shape Replace(const Shape& list, int64_t last) const {
    const int rows = list.Axis(row_axis);
    const int columns = list.Axis(column_axis);
    return list.Without(std::max(rows, columns)).Without(std::min(rows, columns)).Append(last);
  }

  int64_t k = 0;
  int64_t row_axis = 0;
  int64_t column_axis = 1;
};

struct DiagParams : Diagonal {
  static constexpr int kLowestRank = 1;
  static constexpr int kHighestRank = kMaxRank;
  void Declare(Fields& fields) {
    DeclareOffset(fields, "k");
    DeclareAxes(fields);
  }
};

struct NumpyDiagParams : DiagParams {
  static constexpr int kHighestRank = 2;
  void Declare(Fields& fields) { DeclareOffset(fields, "k"); }
};

struct NumpyDiagonalParams : DiagParams {
  static constexpr int kLowestRank = 2;
  void Declare(Fields& fields) {
    DeclareOffset(fields, "offset");
    DeclareAxes(fields);
  }
};

Shape SquareAround(int64_t length, const Diagonal& p) {
  return Shape::OfRank(2, length + std::abs(p.k));
}

template <typename Params>
Shape ShapeOfDiag(const ShapeInference& shapes) {
  const Diagonal& p = shapes.params<Params>();
  RequireRank(shapes, 0, Params::kLowestRank, Params::kHighestRank);
  const Shape input = shapes.in(0);
  if (input.rank() == 1) return SquareAround(input[0], p);
  MarkAxes(input, {p.row_axis, p.column_axis});  // Checks that they differ.
  const int64_t length = std::min(input[input.Axis(p.row_axis)] - p.first_row(),
                                  input[input.Axis(p.column_axis)] - p.first_column());
  Require(length > 0 || shapes.numpy_shapes(), "shape ", input, " has no diagonal ", p.k);
  return p.Replace(input, std::max<int64_t>(length, 0));
}

Kernel BuildDiag(const KernelSetup& setup, const Diagonal& p) {
  const Value& input = setup.in(0);
  if (input.shape.rank() > 1) {
    const Strides dense = DenseStrides(input.shape);
    const int64_t down = dense[dense.Axis(p.row_axis)];
    const int64_t right = dense[dense.Axis(p.column_axis)];
    return StridedCopy(input.dtype, setup.out().shape, p.Replace(dense, down + right),
                       p.first_row() * down + p.first_column() * right);
  }
  return ByWidth(input.dtype, [&]<typename Word>(Word) {
    const int64_t side = setup.out().shape[0];
    return ForEach(side, side, [side, k = p.k] OPREG_HD(int64_t row, const Word* x, Word* y) {
      for (int64_t column = 0; column < side; ++column) {
        y[row * side + column] = column - row == k ? x[k < 0 ? column : row] : 0;
      }
    });
  });
}

template <typename Params>
OpDef DefineDiag(Transaction& tx, std::string_view name, std::string description) {
  OpDef op(tx, name, std::move(description));
  op.inputs({"data"}).params<Params>();
  return op.output_shape(ShapeOfDiag<Params>).kernel([](KernelSetup& setup) {
    return BuildDiag(setup, setup.params<Params>());
  });
}

ValueId DiagOfFlattened(Rewriter& rewriter, const Node& node) {
  const ValueId x = node.inputs[0];
  return rewriter.Emit("_np_diag", node.attrs->dict,
                       {rewriter.Reshape(x, {rewriter.shape(x).size()})});
}

Shape ShapeOfTrace(const ShapeInference& shapes) {
  const Shape diagonals = ShapeOfDiag<NumpyDiagonalParams>(shapes);
  return OrOneElement(shapes, diagonals.Without(diagonals.rank() - 1));
}

ValueId SumOfDiagonals(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("_np_sum", {{"axis", "-1"}},
                       {rewriter.Emit("_np_diagonal", node.attrs->dict, node.inputs)});
}

}  // namespace

void RegisterDiag(Transaction& tx) {
  DefineDiag<DiagParams>(tx, "diag",
                         "Makes a matrix of a diagonal, or takes the diagonals of matrices.");
  DefineDiag<NumpyDiagParams>(tx, "_np_diag",
                              "Makes a matrix of a diagonal, or takes that of a matrix.")
      .aliases({"_npi_diag"});
  DefineDiag<NumpyDiagonalParams>(tx, "_np_diagonal",
                                  "The diagonals of matrices, along a new last axis.")
      .aliases({"_npi_diagonal"});

  OpDef(tx, "_np_diagflat", "Makes a matrix whose diagonal is the flattened input.")
      .aliases({"_npi_diagflat"})
      .inputs({"data"})
      .params<NumpyDiagParams>()
      .output_shape([](const ShapeInference& shapes) {
        return SquareAround(shapes.in(0).size(), shapes.params<NumpyDiagParams>());
      })
      .set(kExpand, Expanding(DiagOfFlattened));

  OpDef(tx, "_np_trace", "The sums along the diagonals of matrices.")
      .aliases({"_npi_trace"})
      .inputs({"data"})
      .params<NumpyDiagonalParams>()
      .output_shape(ShapeOfTrace)
      .set(kExpand, Expanding(SumOfDiagonals));
}

}  // namespace opreg::ops
