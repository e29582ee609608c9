// Kernels that read quantised tensors where a float operator was between conversions. Each tensor
// is three inputs of the node: the bytes, their minimum and their maximum.
#ifndef OPREG_BACKENDS_CPU_KERNELS_ON_BYTES_H_
#define OPREG_BACKENDS_CPU_KERNELS_ON_BYTES_H_

#include "opreg/descriptors.h"

namespace opreg::cpu {

// The last two inputs are the range of the 8-bit output. Channels are the last axis.
struct RequantizeParams {
  enum Work {
    kConcat,      // Of any number of tensors.
    kAdd,         // Of two.
    kScaleShift,  // Of one, which a scale and a shift follow.
  };
  Work work;
  float levels;
  FusedActivation activation = {};  // No hard swish.
};
Kernel BuildRequantize(KernelSetup& setup);

// A float32 product of two tensors, of which the second is int8.
struct IntegerMatmulParams {
  MatrixProduct product;
  double flops;
};
Kernel BuildIntegerMatmul(KernelSetup& setup);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_ON_BYTES_H_
