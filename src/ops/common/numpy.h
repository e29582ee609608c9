// What the operators of NumPy mode share. The dtype rules are MXNet 1.9.1's, which are not quite
// NumPy's: any float beats any integer, and a quotient of integers is float32.
#ifndef OPREG_OPS_COMMON_NUMPY_H_
#define OPREG_OPS_COMMON_NUMPY_H_

#include <string>

#include "opreg/inference.h"
#include "opreg/op_traits.h"

namespace opreg::ops {

// These give kUnknown for kUnknown.
DType TypeOfSum(DType dtype);
DType TypeOfQuotient(DType dtype);

// Dtype rules for operators whose inputs may differ in dtype.
void OutputIsPromoted(TypeInference& types);
void OutputIsQuotient(TypeInference& types);

// Replaces a float32 node with one of `original`, which must compute the same from the same
// attributes. So a twin needs no tuned kernels and no fusion rules of its own.
FLower LowerTo(std::string original);

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_NUMPY_H_
