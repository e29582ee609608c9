// NumPy's fill_diagonal, into a copy.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct FillDiagonalParams {
  void Declare(Fields& fields) {
    fields.Required("val", values, "The new elements, which repeat if they are too few.");
    fields.Optional("wrap", wraps, "Whether a tall matrix's diagonal starts again after a gap.");
  }
  void Check() const { Require(!values.empty(), "val is empty"); }

  Reals values;
  bool wraps = false;
};

Shape FilledDiagonalShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 2);
  const Shape shape = shapes.in(0);
  Require(shape.rank() == 2 || shape == Shape::OfRank(shape.rank(), shape[0]),
          "the extents of shape ", shape, " must be equal");
  return shape;
}

Kernel BuildFillDiagonal(KernelSetup& setup) {
  const auto& p = setup.params<FillDiagonalParams>();
  const Shape& shape = setup.out().shape;
  const Strides strides = DenseStrides(shape);
  const int64_t step = std::accumulate(strides.begin(), strides.end(), int64_t{0});
  const int64_t end = p.wraps ? shape.size() : std::min(shape.size(), shape[1] * strides[0]);
  return [=, bytes = setup.out().bytes(), dtype = setup.out().dtype](const KernelCall& call) {
    std::memcpy(call.out(), call.in(0), bytes);
    for (int64_t i = 0; i * step < end; ++i) {
      StoreElement(call.out(), dtype, i * step, p.values[i % p.values.size()]);
    }
  };
}

}  // namespace

void RegisterFillDiagonal(Transaction& tx) {
  OpDef(tx, "_npi_fill_diagonal", "Replaces the main diagonal.")
      .inputs({"a"})
      .params<FillDiagonalParams>()
      .output_shape(FilledDiagonalShape)
      .kernel(BuildFillDiagonal);
}

}  // namespace opreg::ops
