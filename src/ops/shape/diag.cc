#include <algorithm>
#include <cstdlib>

#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct DiagParams {
  void Declare(Fields& fields) {
    fields.Optional("k", k, "Which diagonal: positive ones are above the main one.");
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

Shape ShapeOfDiag(const ShapeInference& shapes) {
  const auto& p = shapes.params<DiagParams>();
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  if (input.rank() == 1) return Shape::OfRank(2, input[0] + std::abs(p.k));
  MarkAxes(input, {p.row_axis, p.column_axis});  // Checks that they differ.
  const int64_t length = std::min(input[input.Axis(p.row_axis)] - p.first_row(),
                                  input[input.Axis(p.column_axis)] - p.first_column());
  Require(length > 0, "shape ", input, " has no diagonal ", p.k);
  return p.Replace(input, length);
}

Kernel BuildDiag(KernelSetup& setup) {
  const auto& p = setup.params<DiagParams>();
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

}  // namespace

void RegisterDiag(Transaction& tx) {
  OpDef(tx, "diag", "Makes a matrix of a diagonal, or takes the diagonals of matrices.")
      .inputs({"data"})
      .params<DiagParams>()
      .output_shape(ShapeOfDiag)
      .kernel(BuildDiag);
}

}  // namespace opreg::ops
