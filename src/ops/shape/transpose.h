#ifndef OPREG_OPS_SHAPE_TRANSPOSE_H_
#define OPREG_OPS_SHAPE_TRANSPOSE_H_

#include <functional>

#include "opreg/op_def.h"

namespace opreg::ops {

// For an input of known rank: which of its axes each axis of the output is.
using FPermutation = std::function<Ints(const NodeAttrs&, const Shape&)>;

// Gives an operator the input, shape rule and kernel of a transposition.
OpDef& AsTransposition(OpDef& op, const FPermutation& permutation);

// That of the operator "transpose".
Ints PermutationOfTranspose(const NodeAttrs& attrs, const Shape& input);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SHAPE_TRANSPOSE_H_
