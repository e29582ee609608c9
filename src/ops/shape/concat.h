#ifndef OPREG_OPS_SHAPE_CONCAT_H_
#define OPREG_OPS_SHAPE_CONCAT_H_

#include "opreg/inference.h"
#include "opreg/kernel.h"

namespace opreg::ops {

// The shape rule for joining all inputs along `axis`, which may count from the end.
void InferConcat(ShapeInference& shapes, int64_t axis);

// The kernel of a ConcatDesc, for any dtype.
Kernel ConcatRows(const KernelSetup& setup, int64_t rows);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SHAPE_CONCAT_H_
