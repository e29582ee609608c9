#ifndef OPREG_COMPILER_BIND_KERNEL_H_
#define OPREG_COMPILER_BIND_KERNEL_H_

#include <vector>

#include "compiler/kernel_selection.h"
#include "graph/constants.h"

namespace opreg {

// A kernel that is ready to run, and the memory that it needs. Thread-safe.
struct BoundKernel {
  Kernel run;
  const KernelDef* definition = nullptr;
  int64_t scratch_bytes = 0;
  int64_t lane_scratch_bytes = 0;
  std::vector<ConstantPtr> derived;  // Keeps alive what `run` points into.

  Placement placement = Placement::kHost;
  std::vector<GpuConstantPtr> derived_on_gpu;
  std::vector<int> replaced_inputs;  // By those, so that the GPU needs no copy of them.
};

// Throws Error, naming the node, if no kernel accepts it. A context for a GPU that names no device
// gives kernels that can only be looked at.
BoundKernel BindKernel(const PassContext& context, const NodeView& node);

// For a kernel that compiles a subgraph: the context of the plan that it is built for, and a way to
// count the subgraph's constants among its own.
const PassContext& ContextOf(KernelSetup& setup);
void ChargeTo(KernelSetup& setup, ConstantPtr constant);

}  // namespace opreg

#endif  // OPREG_COMPILER_BIND_KERNEL_H_
