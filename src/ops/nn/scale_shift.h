#ifndef OPREG_OPS_NN_SCALE_SHIFT_H_
#define OPREG_OPS_NN_SCALE_SHIFT_H_

#include "ops/nn/clamp_params.h"

namespace opreg::ops {

// The operator "_opreg_scale_shift": clamp(data * scale + shift), where scale and shift are vectors
// along one axis. It is what remains of a batch norm at inference.
struct ScaleShiftParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis of the channels.");
    DeclareClamp(fields, clamp);
  }
  int64_t axis = 1;
  Clamp clamp;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_SCALE_SHIFT_H_
