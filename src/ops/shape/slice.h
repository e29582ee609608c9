#ifndef OPREG_OPS_SHAPE_SLICE_H_
#define OPREG_OPS_SHAPE_SLICE_H_

#include "opreg/params.h"
#include "ops/common/strided.h"

namespace opreg::ops {

// Evenly spaced positions on each axis of a dense tensor.
struct Cutout {
  explicit Cutout(const Shape& whole);  // All of it.

  // Takes `count` positions of one axis, which must not have been narrowed yet.
  void Narrow(int axis, int64_t begin, int64_t count, int64_t step = 1);

  Shape shape;
  Shape origin;  // The first position on each axis.
  Strides strides;
  int64_t first = 0;  // The offset of `origin`.
};

struct SliceParams {
  void Declare(Fields& fields);
  void Check();
  Cutout WindowOf(const Shape& input) const;

  OptionalInts begin;
  OptionalInts end;
  OptionalInts step;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_SHAPE_SLICE_H_
