// A Clamp as the attributes of a fused node.
#ifndef OPREG_OPS_NN_CLAMP_PARAMS_H_
#define OPREG_OPS_NN_CLAMP_PARAMS_H_

#include "graph/rewrite_attrs.h"
#include "opreg/params.h"

namespace opreg::ops {

inline void DeclareClamp(Fields& fields, Clamp& clamp) {
  fields.Optional("slope", clamp.slope, "Negative results are multiplied by it,");
  fields.Optional("low", clamp.low, "then raised to this,");
  fields.Optional("high", clamp.high, "and lowered to this.");
  fields.Optional("hard_swish", clamp.is_hard_swish, "Instead, x * clamp(x + 3, 0, 6) / 6.");
}

// `dict` must have no clamp yet.
inline AttrDict WithClamp(AttrDict dict, const Clamp& clamp) {
  if (clamp.slope != Clamp().slope) dict["slope"] = Str(clamp.slope);
  if (clamp.low != Clamp().low) dict["low"] = Str(clamp.low);
  if (clamp.high != Clamp().high) dict["high"] = Str(clamp.high);
  if (clamp.is_hard_swish) dict["hard_swish"] = "True";
  return dict;
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_CLAMP_PARAMS_H_
