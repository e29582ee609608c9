// Pieces that many shape and dtype rules share.
#ifndef OPREG_OPS_COMMON_RULES_H_
#define OPREG_OPS_COMMON_RULES_H_

#include <vector>

#include "opreg/op_def.h"

namespace opreg::ops {

// Throws Error, naming the input, unless its rank is unknown or in [lowest, highest].
void RequireRank(const ShapeInference& shapes, int input, int lowest, int highest = kMaxRank);

// Outside NumPy mode there is no rank 0: a single number has shape (1).
Shape OrOneElement(const ShapeInference& shapes, const Shape& shape);

// Which axes of `shape` are among `axes`, which may count from the end. A repeat throws Error.
std::vector<bool> MarkAxes(const Shape& shape, const Ints& axes);

// The output has the dtype of input 0. Other inputs, such as indices or labels, may have any.
void OutputTypeOfFirstInput(TypeInference& types);

// All inputs and outputs have one dtype, and it is a float.
void AllFloats(TypeInference& types);

template <DType kDType>
void OutputIs(TypeInference& types) {
  types.set_out(0, kDType);
}

// An operator whose output is the one number that a shape depends on (see graph/shape_probe.h).
OpDef DefineProbe(Transaction& tx, std::string_view name, std::string description,
                  SourceLocation where = SourceLocation::Here());

// The dtype that input 0 had before it was converted for want of a kernel, if it was.
DType UnconvertedType(const NodeView& node);

// For OpDef::inputs and the like: a count that is one of the parameters, or made from them.
template <typename Params>
FCount CountOf(int64_t Params::*member) {
  return [member](const NodeAttrs& attrs) { return attrs.params<Params>().*member; };
}
template <typename Params>
FCount CountOf(int64_t (Params::*method)() const) {
  return [method](const NodeAttrs& attrs) { return (attrs.params<Params>().*method)(); };
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_RULES_H_
