// The kernels of this back end. Each does one kind of descriptor (opreg/primitive.h), whatever the
// operator.
#ifndef OPREG_BACKENDS_CUDA_KERNELS_H_
#define OPREG_BACKENDS_CUDA_KERNELS_H_

#include <any>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "opreg/kernel.h"

namespace opreg::cuda {

// It is asked only about nodes whose tensors all have from 1 to INT32_MAX elements.
struct PrimitiveKernel {
  const std::type_info* kind;
  const char* name;
  bool (*accepts)(const NodeView& node, const std::any& desc);
  Kernel (*build)(KernelSetup& setup, const std::any& desc);
};
using PrimitiveKernels = std::vector<PrimitiveKernel>;

template <typename Desc>
Desc DescOfBuilder(Kernel (*build)(KernelSetup&, const Desc&));

// From `Kernel kBuild(KernelSetup&, const Desc&)`, and a test of the node, or of it and its
// descriptor.
template <auto kBuild, auto kAccepts>
PrimitiveKernel KernelFor(const char* name = "cuda") {
  using Desc = decltype(DescOfBuilder(kBuild));
  return {&typeid(Desc), name,
          [](const NodeView& node, [[maybe_unused]] const std::any& desc) {
            if constexpr (std::is_invocable_v<decltype(kAccepts), const NodeView&>) {
              return kAccepts(node);
            } else {
              return kAccepts(node, std::any_cast<const Desc&>(desc));
            }
          },
          [](KernelSetup& setup, const std::any& desc) {
            return kBuild(setup, std::any_cast<const Desc&>(desc));
          }};
}

// Arithmetic is done in float32, on tensors of these dtypes.
inline bool IsReal(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

inline bool AnyDTypes(const NodeView& /*node*/) { return true; }
inline bool AllReals(const NodeView& node) {
  return IsReal(node.out().dtype) && node.is_all(node.out().dtype);
}
inline bool RealInput(const NodeView& node) { return IsReal(node.in(0).dtype); }
inline bool RealData(const NodeView& node) { return RealInput(node) && IsReal(node.out().dtype); }

// The files of this folder.
PrimitiveKernels ConvolutionKernels();
PrimitiveKernels ElementwiseKernels();
PrimitiveKernels ImageKernels();
PrimitiveKernels ReductionKernels();
PrimitiveKernels MovementKernels();
PrimitiveKernels MatmulKernels();
PrimitiveKernels RnnKernels();

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_KERNELS_H_
