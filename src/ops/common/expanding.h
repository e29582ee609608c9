// For operators that are defined in terms of others (see opreg/op_traits.h).
#ifndef OPREG_OPS_COMMON_EXPANDING_H_
#define OPREG_OPS_COMMON_EXPANDING_H_

#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg::ops {

// The expansion of an operator with one output. What `emit` returns is given that output's shape
// and dtype.
inline FExpand Expanding(ValueId (*emit)(Rewriter&, const Node&)) {
  return [emit](Rewriter& rewriter, const Node& node) {
    const ValueId output = node.outputs[0];
    const ValueId result = rewriter.Cast(emit(rewriter, node), rewriter.dtype(output));
    return std::vector{rewriter.Reshape(result, rewriter.shape(output))};
  };
}

// A tensor whose elements are all `value`.
inline ValueId EmitFull(Rewriter& rewriter, const Shape& shape, double value, DType dtype) {
  const AttrDict attrs = {
      {"shape", Str(shape.size())}, {"value", Str(value)}, {"dtype", Str(dtype)}};
  return rewriter.Reshape(rewriter.Emit("_full", attrs, {}), shape);
}

inline ValueId EmitBroadcast(Rewriter& rewriter, ValueId id, const Shape& shape) {
  if (rewriter.shape(id) == shape) return id;
  return rewriter.Emit("_npi_broadcast_to", {{"shape", Str(shape)}}, {id});
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_EXPANDING_H_
