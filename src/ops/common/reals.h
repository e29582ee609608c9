// For arithmetic operators that also take lengths, labels or indices. OpDef::real_kernel would
// convert those, and with them all of a float32 node to float64.
#ifndef OPREG_OPS_COMMON_REALS_H_
#define OPREG_OPS_COMMON_REALS_H_

#include "opreg/inference.h"
#include "opreg/kernel.h"

namespace opreg::ops {

// Whether input 0 and output 0 are both float32 or both float64.
inline bool HasRealData(const NodeView& node) {
  const DType dtype = node.in(0).dtype;
  return dtype == node.out().dtype && (dtype == DType::kFloat32 || dtype == DType::kFloat64);
}

// The kernel of a node for which HasRealData holds.
inline KernelBuilder ByRealType(Kernel (*for_float)(KernelSetup&),
                                Kernel (*for_double)(KernelSetup&)) {
  return [=](KernelSetup& setup) {
    return setup.out().dtype == DType::kFloat32 ? for_float(setup) : for_double(setup);
  };
}

// The first `count` inputs and all outputs have one dtype, and it is a float.
inline void LeadingFloats(TypeInference& types, int count) {
  for (int i = 0; i < count; ++i) types.Unify(i, 0);
  for (int i = 0; i < count; ++i) types.set_in(i, types.out());
  for (int i = 1; i < types.num_outputs(); ++i) types.set_out(i, types.out());
  Require(types.out() == DType::kUnknown || IsFloat(types.out()),
          "it needs floats, but its data is ", types.out());
}

inline void FloatData(TypeInference& types) { LeadingFloats(types, 1); }

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_REALS_H_
