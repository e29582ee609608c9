#ifndef OPREG_BACKENDS_CPU_KERNELS_CONCAT_H_
#define OPREG_BACKENDS_CPU_KERNELS_CONCAT_H_

#include "opreg/kernel.h"
#include "opreg/op_traits.h"

namespace opreg::cpu {

// The scale and shift of a concatenation along the last axis, which is never written out. The
// inputs are its parts, and then the scale and the shift.
Kernel BuildConcatScaleShift(const KernelSetup& setup, FusedActivation activation);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_CONCAT_H_
