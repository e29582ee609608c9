// The entry point of libopreg_cuda.so. It makes no CUDA call, so it works without a driver.
#include "opreg/plugin.h"

#include <algorithm>

#include "backends/cuda/device.h"
#include "backends/cuda/kernels.h"
#include "opreg/backend.h"
#include "ops/common/descriptors.h"

namespace opreg::cuda {
namespace {

// Half-precision data has float32 coefficients.
bool FusesEpilogue(const NodeView& node) {
  return node.is_all(DType::kFloat32) || node.out().dtype == DType::kFloat16;
}

// Those want NHWC. cuDNN's other convolutions are written for NCHW.
bool UsesTensorCores(const Graph& graph) {
  return AllowsTf32(graph) ||
         std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
           return graph.values[node.outputs[0]].dtype == DType::kFloat16;
         });
}

void RegisterBackend(Transaction& tx) {
  Require(internal::PrivateDescriptorsVersion() == ops::kPrivateDescriptorsVersion,
          "it belongs to another release of opreg");
  tx.define(kGpuDrivers, kGpuDriverName,
            {CountDevices, [](int index) { return std::make_shared<CudaDevice>(index); }});
  tx.define(kBackends, BackendName(DeviceType::kGpu),
            {.fuses_epilogue = FusesEpilogue,
             .prefers_channels_last = UsesTensorCores,
             .has_deconvolution = true});
  AddConvolutionKernels(tx);
  AddDetectionKernels(tx);
  AddElementwiseKernels(tx);
  AddImageKernels(tx);
  AddMatmulKernels(tx);
  AddMovementKernels(tx);
  AddReductionKernels(tx);
  AddRegionKernels(tx);
  AddRnnKernels(tx);
  AddSortKernels(tx);
}

}  // namespace

bool HasUsualSizes(const NodeView& node) {
  const auto is_usual = [&](ValueId id) {
    return node.graph().values[id].shape.size() <= INT32_MAX;
  };
  return std::ranges::all_of(node.node().inputs, is_usual) &&
         std::ranges::all_of(node.node().outputs, is_usual);
}

void RequireCudaDevice(const KernelSetup& setup) {
  Require(dynamic_cast<CudaDevice*>(setup.device()) != nullptr, "its kernel needs a CUDA device");
}

}  // namespace opreg::cuda

OPREG_PLUGIN(tx) { opreg::cuda::RegisterBackend(tx); }
