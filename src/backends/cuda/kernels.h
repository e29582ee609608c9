// The kernels of this back end. Each does one kind of job (graph/job.h), whatever the operator.
#ifndef OPREG_BACKENDS_CUDA_KERNELS_H_
#define OPREG_BACKENDS_CUDA_KERNELS_H_

#include <any>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "opreg/kernel.h"

namespace opreg::cuda {

// It is asked only about nodes whose tensors all have from 1 to INT32_MAX elements.
struct JobKernel {
  const std::type_info* kind;
  const char* name;
  bool (*accepts)(const NodeView& node, const std::any& job);
  Kernel (*build)(KernelSetup& setup, const std::any& job);
};
using JobKernels = std::vector<JobKernel>;

template <typename Job>
Job JobOfBuilder(Kernel (*build)(KernelSetup&, const Job&));

// From `Kernel kBuild(KernelSetup&, const Job&)`, and a test of the node, or of it and its job.
template <auto kBuild, auto kAccepts>
JobKernel KernelFor(const char* name = "cuda") {
  using Job = decltype(JobOfBuilder(kBuild));
  return {&typeid(Job), name,
          [](const NodeView& node, [[maybe_unused]] const std::any& job) {
            if constexpr (std::is_invocable_v<decltype(kAccepts), const NodeView&>) {
              return kAccepts(node);
            } else {
              return kAccepts(node, std::any_cast<const Job&>(job));
            }
          },
          [](KernelSetup& setup, const std::any& job) {
            return kBuild(setup, std::any_cast<const Job&>(job));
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
JobKernels ConvolutionKernels();
JobKernels ElementwiseKernels();
JobKernels ImageKernels();
JobKernels LineKernels();
JobKernels MovementKernels();
JobKernels ProductKernels();
JobKernels RnnKernels();

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_KERNELS_H_
