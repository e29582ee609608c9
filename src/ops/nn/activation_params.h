// A FusedActivation as the attributes of a fused node.
#ifndef OPREG_OPS_NN_ACTIVATION_PARAMS_H_
#define OPREG_OPS_NN_ACTIVATION_PARAMS_H_

#include "opreg/op_traits.h"
#include "opreg/params.h"

namespace opreg::ops {

inline void DeclareActivation(Fields& fields, FusedActivation& activation) {
  fields.Optional("slope", activation.slope, "Negative results are multiplied by it,");
  fields.Optional("low", activation.low, "then raised to this,");
  fields.Optional("high", activation.high, "and lowered to this.");
  fields.Optional("hard_swish", activation.is_hard_swish, "Instead, x * clamp(x + 3, 0, 6) / 6.");
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_ACTIVATION_PARAMS_H_
