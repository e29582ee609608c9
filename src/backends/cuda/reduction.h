#ifndef OPREG_BACKENDS_CUDA_REDUCTION_H_
#define OPREG_BACKENDS_CUDA_REDUCTION_H_

#include "ops/common/descriptors.h"

namespace opreg::cuda {

Kernel BuildReduce(KernelSetup& setup, const ReduceDesc& desc);

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_REDUCTION_H_
