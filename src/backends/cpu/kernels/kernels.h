// The tuned kernels. Each is bound to a primitive descriptor (opreg/primitive.h), whatever the
// operator.
#ifndef OPREG_BACKENDS_CPU_KERNELS_KERNELS_H_
#define OPREG_BACKENDS_CPU_KERNELS_KERNELS_H_

#include "opreg/descriptors.h"

namespace opreg::cpu {

inline constexpr TypeConstraint kAllFloat32 = TypeConstraint::All({DType::kFloat32});
inline constexpr TypeConstraint kFromBytes = {.input = {DType::kInt8, DType::kUint8}};

// The files of this folder.
void AddAxesKernels(Transaction& tx);
void AddConcatKernels(Transaction& tx);
void AddConvolutionKernels(Transaction& tx);
void AddDeconvolutionKernels(Transaction& tx);
void AddDepthwiseKernels(Transaction& tx);
void AddElementwiseKernels(Transaction& tx);
void AddLinePoolingKernels(Transaction& tx);
void AddMatmulKernels(Transaction& tx);
void AddOverlapAddKernels(Transaction& tx);
void AddPlanarConvolutionKernels(Transaction& tx);
void AddPoolingKernels(Transaction& tx);
void AddQuantizeKernels(Transaction& tx);
void AddQuantizedConvolutionKernels(Transaction& tx);
void AddQuantizedWinogradKernels(Transaction& tx);
void AddTransposeKernels(Transaction& tx);
void AddWinogradKernels(Transaction& tx);

void AddFactorizationKernels(Transaction& tx);  // In ../algebra.

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_KERNELS_H_
