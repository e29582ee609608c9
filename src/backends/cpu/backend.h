// The back end for the CPU: tuned kernels, which outrank the portable ones (kernels/), the passes
// that only they need (passes/), and their routines for each instruction set (simd/).
#ifndef OPREG_BACKENDS_CPU_BACKEND_H_
#define OPREG_BACKENDS_CPU_BACKEND_H_

#include "opreg/transaction.h"

namespace opreg::cpu {

void RegisterBackend(Transaction& tx);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_BACKEND_H_
