#include "backends/cpu/kernels.h"

namespace opreg::cpu {

void AddKernel(Transaction& tx, std::string_view op, Tuned kernel, SourceLocation where) {
  const auto accepts = [also = std::move(kernel.accepts)](const NodeView& node) {
    return node.is_all(DType::kFloat32) && (!also || also(node));
  };
  tx.op(op, where).set_attr(KernelKey(DeviceType::kCpu),
                            {std::move(kernel.name), std::move(kernel.build), accepts, true},
                            kTunedKernelLevel + kernel.rank, where);
}

void RegisterKernels(Transaction& tx) {
  RegisterConvolution(tx);
  RegisterDepthwise(tx);
  RegisterElementwise(tx);
  RegisterFullyConnected(tx);
  RegisterPooling(tx);
  RegisterProducts(tx);
  RegisterWinograd(tx);
}

}  // namespace opreg::cpu
