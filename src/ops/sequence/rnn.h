#ifndef OPREG_OPS_SEQUENCE_RNN_H_
#define OPREG_OPS_SEQUENCE_RNN_H_

#include "ops/common/elementwise.h"
#include "ops/common/matmul.h"

namespace opreg::ops {

// The routines in which a recurrent network spends its time.
template <typename T>
struct RnnRoutines {
  Multiplier<T> multiplier;
  UnaryRow<T> sigmoid;
  UnaryRow<T> tanh;
};

// For T of float or double. The lengths of the sequences, if given, may have any dtype.
template <typename T>
Kernel BuildRnn(KernelSetup& setup, const RnnRoutines<T>& routines);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SEQUENCE_RNN_H_
