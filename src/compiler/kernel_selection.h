// Chooses the kernel of a node.
#ifndef OPREG_COMPILER_KERNEL_SELECTION_H_
#define OPREG_COMPILER_KERNEL_SELECTION_H_

#include <vector>

#include "graph/transfers.h"
#include "opreg/kernel.h"
#include "opreg/pass.h"

namespace opreg {

// The kernel of the highest level that accepts the node, or null. In a plan for a GPU, it is one of
// the host's if none of the GPU's does.
const KernelDef* SelectKernel(const PassContext& context, const NodeView& node);

// The same context, but for the CPU.
PassContext OnHost(PassContext context);

// Where a node runs.
enum class Placement { kHost, kGpu, kToGpu, kToHost };
Placement PlacementOf(const PassContext& context, const NodeView& node);
inline bool ReadsGpu(Placement placement) {
  return placement == Placement::kGpu || placement == Placement::kToHost;
}
inline bool WritesGpu(Placement placement) {
  return placement == Placement::kGpu || placement == Placement::kToGpu;
}

// Whether someone else has a kernel for the operator, which may claim some of its nodes.
bool MayBeClaimed(const PassContext& context, const Op* op);
// False if someone else's kernel has claimed the node, which passes must then leave as it is.
bool MayRewrite(const PassContext& context, const NodeView& node);

// `uses` is from CountUses.
bool UsesOnlyFirstOutput(const Node& node, const std::vector<int>& uses);

// Whether output 0 can simply share the memory of input 0.
bool IsView(const PassContext& context, const NodeView& node, const std::vector<int>& uses);

}  // namespace opreg

#endif  // OPREG_COMPILER_KERNEL_SELECTION_H_
