// The entry point of libopreg_cuda.so. It makes no CUDA call, so it works without a driver.
#include "opreg/plugin.h"

#include "backends/cuda/device.h"
#include "backends/cuda/kernels.h"
#include "opreg/primitive.h"

namespace opreg::cuda {
namespace {

// Kernels count in 32 bits, as cuDNN and cuBLAS do. Other nodes are left to the host.
bool HasUsualSizes(const NodeView& node) {
  const auto is_usual = [](const Value& value) {
    return value.shape.size() != 0 && value.shape.size() <= INT32_MAX;
  };
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!is_usual(node.in(i))) return false;
  }
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (!is_usual(node.out(i))) return false;
  }
  return true;
}

// `rule` lives as long as its registry.
KernelDef Define(const PrimitiveKernel& kernel, const PrimitiveRule* rule) {
  const auto build = [kernel, rule](KernelSetup& setup) {
    Require(dynamic_cast<CudaDevice*>(setup.device()) != nullptr, "its kernel needs a CUDA device");
    return kernel.build(setup, rule->Describe(setup));
  };
  const auto accepts = [kernel, rule](const NodeView& node) {
    if (!HasUsualSizes(node)) return false;
    const std::any desc = rule->Describe(node);
    return desc.has_value() && kernel.accepts(node, desc);
  };
  return {kernel.name, build, accepts, true};
}

void RegisterKernels(Transaction& tx, const Snapshot& registry) {
  PrimitiveKernels kernels;
  for (const auto list : {ConvolutionKernels, ElementwiseKernels, ImageKernels, ReductionKernels,
                          MovementKernels, MatmulKernels, RnnKernels}) {
    for (const PrimitiveKernel& kernel : list()) kernels.push_back(kernel);
  }
  for (const Op* op : registry.ListOps()) {
    const PrimitiveRule* rule = registry.Find(op, kPrimitive);
    if (rule == nullptr) continue;
    Require(rule->version() == kDescriptorsVersion, "it belongs to another release of opreg");
    for (const PrimitiveKernel& kernel : kernels) {
      if (*kernel.kind != rule->kind()) continue;
      tx.op(op->name).set_attr(KernelKey(DeviceType::kGpu), Define(kernel, rule),
                               kPortableKernelLevel);
    }
  }
}

}  // namespace
}  // namespace opreg::cuda

OPREG_PLUGIN(tx) {
  using namespace opreg;
  tx.define(kGpuDrivers, kGpuDriverName, {cuda::CountDevices, [](int index) {
                                            return std::make_shared<cuda::CudaDevice>(index);
                                          }});
  cuda::RegisterKernels(tx, Registry::Global().snapshot());
}
