// The kernels of this back end. Each is bound to a primitive descriptor (opreg/primitive.h),
// whatever the operator.
#ifndef OPREG_BACKENDS_CUDA_KERNELS_H_
#define OPREG_BACKENDS_CUDA_KERNELS_H_

#include <type_traits>

#include "opreg/descriptors.h"

namespace opreg::cuda {

// Arithmetic is done in float32, on tensors of these dtypes.
inline constexpr DTypeSet kReals = {DType::kFloat32, DType::kFloat16};

inline constexpr TypeConstraint kAnyDTypes = {};
inline constexpr TypeConstraint kAllReals = TypeConstraint::All(kReals);
inline constexpr TypeConstraint kAllFloat32 = TypeConstraint::All({DType::kFloat32});
inline constexpr TypeConstraint kRealInput = {kReals};
inline constexpr TypeConstraint kRealData = {kReals, kReals};

// Kernels count in 32 bits, as cuDNN and cuBLAS do. Other nodes are left to the host.
bool HasUsualSizes(const NodeView& node);
void RequireCudaDevice(const KernelSetup& setup);

// AddPrimitiveKernel, with those two checks.
template <typename Desc>
void AddKernel(Transaction& tx, Kernel (*build)(KernelSetup&, const Desc&), TypeConstraint types,
               std::type_identity_t<bool (*)(const NodeView&, const Desc&)> accepts = nullptr,
               const char* name = "cuda", SourceLocation where = SourceLocation::Here()) {
  const auto checked_build = [build](KernelSetup& setup, const Desc& desc) {
    RequireCudaDevice(setup);
    return build(setup, desc);
  };
  const auto checked_accepts = [accepts](const NodeView& node, const Desc& desc) {
    return HasUsualSizes(node) && (accepts == nullptr || accepts(node, desc));
  };
  AddPrimitiveKernel<Desc>(
      tx, {name, types, checked_build, checked_accepts, kPortableKernelLevel, {}, DeviceType::kGpu},
      where);
}

// The files of this folder.
void AddConvolutionKernels(Transaction& tx);
void AddDetectionKernels(Transaction& tx);
void AddElementwiseKernels(Transaction& tx);
void AddImageKernels(Transaction& tx);
void AddMatmulKernels(Transaction& tx);
void AddMovementKernels(Transaction& tx);
void AddReductionKernels(Transaction& tx);
void AddRegionKernels(Transaction& tx);
void AddRnnKernels(Transaction& tx);
void AddSortKernels(Transaction& tx);

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_KERNELS_H_
