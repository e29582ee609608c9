// For operators on a batch of matrices, which lie in the last two axes.
#ifndef OPREG_OPS_LINALG_MATRICES_H_
#define OPREG_OPS_LINALG_MATRICES_H_

#include <string>

#include "ops/common/rules.h"

namespace opreg::ops {

inline Shape BatchOf(const Shape& shape) { return shape.Slice(0, shape.rank() - 2); }

// For an input of known shape. Throws Error unless its matrices are square.
inline int64_t OrderOfSquare(const ShapeInference& shapes, int input) {
  RequireRank(shapes, input, 2);
  const Shape shape = shapes.in(input);
  Require(shape[shape.rank() - 2] == shape.back(), "the matrices of ", shape, " must be square");
  return shape.back();
}

// NumPy mode's rule: the dtype of the inputs if they are floats of one dtype, else float64.
inline void OutputsAreFloats(TypeInference& types) {
  if (!types.inputs_known()) return;
  const DType first = types.in(0);
  const bool stays = IsFloat(first) && first == types.in(types.num_inputs() - 1);
  for (int i = 0; i < types.num_outputs(); ++i) types.set_out(i, stays ? first : DType::kFloat64);
}

// Defines _linalg_NAME with the alias linalg_NAME.
inline OpDef DefineLinalg(Transaction& tx, const std::string& name, std::string description,
                          SourceLocation where = SourceLocation::Here()) {
  return OpDef(tx, "_linalg_" + name, std::move(description), where).aliases({"linalg_" + name});
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_LINALG_MATRICES_H_
