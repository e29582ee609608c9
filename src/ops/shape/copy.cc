#include "graph/transfers.h"
#include "opreg/device.h"
#include "opreg/op_def.h"
#include "ops/common/descriptors.h"
#include "ops/common/strided.h"

namespace opreg::ops {

void RegisterCopy(Transaction& tx) {
  const auto desc = [](const NodeView& node) {
    return StridedCopyDesc{node.in(0).shape, DenseStrides(node.in(0).shape)};
  };
  OpDef(tx, "_opreg_copy", "A copy that, unlike the identities, always gets memory of its own.")
      .inputs({"data"})
      .same_shape()
      .primitive(desc)
      .kernel(CopyingAs(desc));

  const auto transfer = [](KernelSetup& setup) -> Kernel {
    return [bytes = setup.out().bytes()](const KernelCall& call) {
      call.stream->Copy(call.out(), call.in(0), bytes);
    };
  };
  for (const auto& [name, description] :
       {std::pair(kToGpuOp, "A copy from the host to the GPU."),
        std::pair(kToHostOp, "A copy from the GPU to the host.")}) {
    OpDef(tx, name, description)
        .inputs({"data"})
        .same_shape()
        .set(KernelKey(DeviceType::kGpu), {"transfer", transfer}, kPortableKernelLevel);
  }
}

}  // namespace opreg::ops
