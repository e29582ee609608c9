#ifndef OPREG_BACKENDS_CPU_KERNELS_MATMUL_H_
#define OPREG_BACKENDS_CPU_KERNELS_MATMUL_H_

#include "opreg/descriptors.h"

namespace opreg::cpu {

// Dense rows times a transposed weight, as in a fully connected layer.
bool IsDenseLayer(const MatmulDesc& desc);

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_MATMUL_H_
