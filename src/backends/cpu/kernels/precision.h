#ifndef OPREG_BACKENDS_CPU_KERNELS_PRECISION_H_
#define OPREG_BACKENDS_CPU_KERNELS_PRECISION_H_

#include "backends/cpu/simd/routines.h"
#include "graph/origin.h"
#include "opreg/graph.h"

namespace opreg::cpu {

// Whether a product with this input of the node is to be in bfloat16. The caller or the model must
// ask for that, and the processor have it. Only constant weights are worth rounding.
inline bool MultipliesBfloat16(const NodeView& node, int weight) {
  const bool is_asked =
      node.graph().attrs.contains(kAllowBfloat16) || node.attrs().dict.contains(kAllowBfloat16);
  return is_asked && node.in(weight).constant && ChooseBfloat16GemmRoutines() != nullptr;
}

inline const GemmRoutines& ChooseGemmRoutines(bool is_bfloat16) {
  return is_bfloat16 ? *ChooseBfloat16GemmRoutines() : ChooseGemmRoutines();
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_PRECISION_H_
