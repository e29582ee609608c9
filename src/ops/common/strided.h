// Index arithmetic for operators that read their input in another order: transposing, slicing,
// reversing, broadcasting, tiling.
#ifndef OPREG_OPS_COMMON_STRIDED_H_
#define OPREG_OPS_COMMON_STRIDED_H_

#include <cstdint>

#include "opreg/descriptors.h"
#include "opreg/kernel.h"

namespace opreg::ops {

Strides DenseStrides(const Shape& shape);

// The shape of an elementwise result, by NumPy's rule. Throws Error if there is none.
Shape BroadcastShape(const Shape& a, const Shape& b);

// How to read a dense tensor of shape `from` as one of shape `to`, to which it broadcasts.
Strides BroadcastStrides(const Shape& from, const Shape& to);

// Visits a dense tensor row by row, together with one or two strided ones. Axes that all of them
// cross evenly are merged, so rows are as long as they can be. Trivially copyable.
class RowOffsets {
 public:
  RowOffsets(const Shape& shape, const Strides& first) : RowOffsets(shape, first, first) {}
  RowOffsets(const Shape& shape, const Strides& first, const Strides& second);

  OPREG_HD int64_t rows() const { return rows_; }
  OPREG_HD int64_t row_length() const { return axes_[0].extent; }
  // Between neighbours in a row of strided tensor 0 or 1.
  OPREG_HD int64_t step(int tensor) const { return axes_[0].strides[tensor]; }
  OPREG_HD int64_t RowStart(int tensor, int64_t row) const {
    int64_t offset = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      offset += row % axes_[axis].extent * axes_[axis].strides[tensor];
      row /= axes_[axis].extent;
    }
    return offset;
  }
  // Where strided tensor 0 has an element of the dense one.
  OPREG_HD int64_t Offset(int64_t element) const {
    return RowStart(0, element / row_length()) + element % row_length() * step(0);
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t strides[2];
  };

  int rank_ = 0;
  int64_t rows_ = 1;
  Axis axes_[kMaxRank] = {};  // The innermost first.
};

// A kernel for any dtype that fills output 0, seen as `shape`, from input 0: the element at index
// (i, j, ...) comes from first + i * strides[0] + j * strides[1] + ...
Kernel StridedCopy(DType dtype, const Shape& shape, const Strides& strides, int64_t first = 0);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_STRIDED_H_
