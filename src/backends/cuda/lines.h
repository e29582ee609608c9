#ifndef OPREG_BACKENDS_CUDA_LINES_H_
#define OPREG_BACKENDS_CUDA_LINES_H_

#include "ops/common/jobs.h"

namespace opreg::cuda {

Kernel BuildReduce(KernelSetup& setup, const ops::ReduceJob& job);

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_LINES_H_
