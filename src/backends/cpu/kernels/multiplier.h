#ifndef OPREG_BACKENDS_CPU_KERNELS_MULTIPLIER_H_
#define OPREG_BACKENDS_CPU_KERNELS_MULTIPLIER_H_

#include "ops/common/matmul.h"

namespace opreg::cpu {

// The micro-kernel of simd/tiles-inl.h, for T of float or double.
template <typename T>
ops::Multiplier<T> TunedMultiplier();

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_MULTIPLIER_H_
