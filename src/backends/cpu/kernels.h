#ifndef OPREG_BACKENDS_CPU_KERNELS_H_
#define OPREG_BACKENDS_CPU_KERNELS_H_

#include "opreg/transaction.h"

namespace opreg::cpu {

// The tuned float32 kernels, which outrank the portable ones.
void RegisterKernels(Transaction& tx);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_H_
