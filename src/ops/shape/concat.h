#ifndef OPREG_OPS_SHAPE_CONCAT_H_
#define OPREG_OPS_SHAPE_CONCAT_H_

#include "opreg/inference.h"
#include "opreg/kernel.h"

namespace opreg::ops {

int AxisOfConcat(const NodeView& node);  // Of a Concat, counted from the start.

// The shape rule for joining all inputs along `axis`, which may count from the end.
void InferConcat(ShapeInference& shapes, int64_t axis);

// A kernel for any dtype. The output and each input are seen as `rows` rows, and each row of the
// output is the same row of all inputs, one after the other.
Kernel ConcatRows(const KernelSetup& setup, int64_t rows);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SHAPE_CONCAT_H_
