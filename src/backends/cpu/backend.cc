#include "backends/cpu/backend.h"

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/passes/passes.h"
#include "opreg/backend.h"

namespace opreg::cpu {

void RegisterBackend(Transaction& tx) {
  tx.define(kBackends, BackendName(DeviceType::kCpu),
            {.fuses_epilogue = [](const NodeView& node) { return kAllFloat32.Admits(node); },
             .prefers_channels_last = [](const Graph& /*graph*/) { return true; },
             .reads_planar_input = true,
             .channels_last_of_any_rank = true});

  AddAxesKernels(tx);
  AddConcatKernels(tx);
  AddConvolutionKernels(tx);
  AddDeconvolutionKernels(tx);
  AddDepthwiseKernels(tx);
  AddElementwiseKernels(tx);
  AddFactorizationKernels(tx);
  AddLinePoolingKernels(tx);
  AddMatmulKernels(tx);
  AddOverlapAddKernels(tx);
  AddPlanarConvolutionKernels(tx);
  AddPoolingKernels(tx);
  AddQuantizeKernels(tx);
  AddQuantizedConvolutionKernels(tx);
  AddQuantizedWinogradKernels(tx);
  AddTransposeKernels(tx);
  AddWinogradKernels(tx);

  AddAverageFirstPass(tx);
  AddConcatFusionPasses(tx);
  AddHardSwishPass(tx);
  AddKeepBytesPass(tx);
  AddPaddingPass(tx);
  AddPipelinesPass(tx);
  AddQuantizedLayersPass(tx);
  AddRectifiedPass(tx);
  AddStridesPass(tx);
}

}  // namespace opreg::cpu
