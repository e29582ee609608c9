// What tuned kernels need of the operators that multiply matrices.
#ifndef OPREG_OPS_LINALG_PRODUCTS_H_
#define OPREG_OPS_LINALG_PRODUCTS_H_

#include "ops/common/contraction.h"

namespace opreg::ops {

Contraction ContractionOfDot(const NodeView& node);
Contraction ContractionOfBatchDot(const NodeView& node);
Contraction ContractionOfGemm2(const NodeView& node);
Contraction ContractionOfSyrk(const NodeView& node);
Contraction ContractionOfNumpyDot(const NodeView& node);
Contraction ContractionOfMatmul(const NodeView& node);
Contraction ContractionOfTensordot(const NodeView& node);
Contraction ContractionOfTensordotIntAxes(const NodeView& node);
Contraction ContractionOfEinsum(const NodeView& node);

// Of _linalg_gemm, which also adds a matrix.
template <typename T>
Kernel BuildGemm(KernelSetup& setup, const Multiplier<T>& multiplier);

}  // namespace opreg::ops

#endif  // OPREG_OPS_LINALG_PRODUCTS_H_
