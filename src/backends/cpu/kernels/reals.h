#ifndef OPREG_BACKENDS_CPU_KERNELS_REALS_H_
#define OPREG_BACKENDS_CPU_KERNELS_REALS_H_

#include "opreg/primitive.h"

namespace opreg::cpu {

inline constexpr TypeConstraint kAllReals = TypeConstraint::All({DType::kFloat32, DType::kFloat64});

// Builds the Kernel that is the class Of<float> or Of<double>, as the node's dtype is.
template <template <typename> typename Of, typename Desc>
Kernel ByRealType(KernelSetup& setup, const Desc& desc) {
  if (setup.out().dtype == DType::kFloat32) return Of<float>(setup, desc);
  return Of<double>(setup, desc);
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_REALS_H_
