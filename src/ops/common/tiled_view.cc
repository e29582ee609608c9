#include "ops/common/tiled_view.h"

#include "base/integers.h"

namespace opreg::ops {
namespace {

// The first axis that has all those after it in one tile.
int AxisToCut(const Shape& shape) {
  int axis = 0;
  while (axis < shape.rank() && shape.size(axis + 1, shape.rank()) > TiledView::kMostElements) {
    ++axis;
  }
  return axis;
}

}  // namespace

TiledView::TiledView(const Shape& shape, const Strides& strides)
    : TiledView(shape, strides, AxisToCut(shape)) {}

TiledView::TiledView(const Shape& shape, const Strides& strides, int axis)
    : outer_(shape.Slice(0, axis), strides.Slice(0, axis)), span_(shape.size(axis, shape.rank())) {
  Shape tile = shape.Slice(axis, shape.rank());
  if (tile.rank() > 0) {
    tile[0] = std::min(tile[0], kMostElements / tile.size(1, tile.rank()));
    cuts_ = CeilDiv(shape[axis], tile[0]);
    cut_stride_ = tile[0] * strides[axis];
  }
  const RowOffsets inner(tile, strides.Slice(axis, shape.rank()));
  is_dense_ = inner.rows() == 1 && inner.step(0) == 1;
  offsets_.reserve(tile.size());
  for (int64_t row = 0; row < inner.rows(); ++row) {
    const int64_t start = inner.RowStart(0, row);
    for (int64_t i = 0; i < inner.row_length(); ++i) offsets_.push_back(start + i * inner.step(0));
  }
}

}  // namespace opreg::ops
