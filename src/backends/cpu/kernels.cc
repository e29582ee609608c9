#include "backends/cpu/kernels.h"

namespace opreg::cpu {

void RegisterKernels(Transaction& /*tx*/) {}

}  // namespace opreg::cpu
