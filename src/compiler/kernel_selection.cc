#include "compiler/kernel_selection.h"

#include <algorithm>

namespace opreg {
namespace {

const KernelDef* SelectFor(DeviceType device, const PassContext& context, const NodeView& node) {
  for (const auto& [kernel, provenance] :
       context.registry.Candidates(node.attrs().op, KernelKey(device))) {
    const bool is_tuned =
        provenance->level > kPortableKernelLevel && provenance->level < kCustomKernelLevel;
    if (is_tuned && !context.optimize) continue;
    if (!kernel->accepts || kernel->accepts(node)) return kernel;
  }
  return nullptr;
}

}  // namespace

const KernelDef* SelectKernel(const PassContext& context, const NodeView& node) {
  const KernelDef* kernel = SelectFor(context.device, context, node);
  if (kernel != nullptr || context.device == DeviceType::kCpu) return kernel;
  return SelectFor(DeviceType::kCpu, context, node);
}

PassContext OnHost(PassContext context) {
  context.device = DeviceType::kCpu;
  context.gpu = nullptr;
  return context;
}

Placement PlacementOf(const PassContext& context, const NodeView& node) {
  if (context.device == DeviceType::kCpu || SelectFor(context.device, context, node) == nullptr) {
    return Placement::kHost;
  }
  const std::string& op = node.attrs().op->name;
  return op == kToGpuOp    ? Placement::kToGpu
         : op == kToHostOp ? Placement::kToHost
                           : Placement::kGpu;
}

bool MayBeClaimed(const PassContext& context, const Op* op) {
  const auto kernels = context.registry.Candidates(op, KernelKey(context.device));
  return std::any_of(kernels.begin(), kernels.end(),
                     [](const auto& kernel) { return !kernel.value->may_be_rewritten; });
}

bool MayRewrite(const PassContext& context, const NodeView& node) {
  if (context.device == DeviceType::kCpu && !MayBeClaimed(context, node.attrs().op)) return true;
  const KernelDef* kernel = SelectKernel(context, node);
  return kernel == nullptr || kernel->may_be_rewritten;
}

bool UsesOnlyFirstOutput(const Node& node, const std::vector<int>& uses) {
  return std::none_of(node.outputs.begin() + 1, node.outputs.end(),
                      [&](ValueId id) { return uses[id] > 0; });
}

bool IsView(const PassContext& context, const NodeView& node, const std::vector<int>& uses) {
  return Holds(context.registry, kIsView, node) && node.in(0).bytes() == node.out().bytes() &&
         UsesOnlyFirstOutput(node.node(), uses) && MayRewrite(context, node);
}

}  // namespace opreg
