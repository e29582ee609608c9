#ifndef OPREG_OPS_NN_SCALE_SHIFT_H_
#define OPREG_OPS_NN_SCALE_SHIFT_H_

#include "ops/nn/activation_params.h"

namespace opreg::ops {

// The operator "_opreg_scale_shift": activation(data * scale + shift), where scale and shift are
// vectors along one axis. It is what remains of a batch norm at inference.
struct ScaleShiftParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis of the channels.");
    DeclareActivation(fields, activation);
  }
  int64_t axis = 1;
  FusedActivation activation = {};
};

ValueId EmitScaleShift(Rewriter& rewriter, const ScaleShiftParams& params, ValueId data,
                       ValueId scale, ValueId shift);

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_SCALE_SHIFT_H_
