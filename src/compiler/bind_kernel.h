#ifndef OPREG_COMPILER_BIND_KERNEL_H_
#define OPREG_COMPILER_BIND_KERNEL_H_

#include <algorithm>
#include <vector>

#include "compiler/kernel_selection.h"
#include "graph/constants.h"
#include "opreg/subgraph.h"

namespace opreg {

// A kernel that is ready to run, and the memory that it needs. Thread-safe.
struct BoundKernel {
  bool Reads(int input) const { return std::ranges::count(unread_inputs, input) == 0; }

  Kernel run;
  const KernelDef* definition = nullptr;
  int64_t scratch_bytes = 0;
  int64_t thread_scratch_bytes = 0;
  std::vector<ConstantPtr> derived;  // Keeps alive what `run` points into.

  Placement placement = Placement::kHost;
  std::vector<GpuConstantPtr> derived_on_gpu;
  std::vector<int> unread_inputs;  // Constants that `run` reads only in a derived form.
};

// What stands behind KernelSetup::Compile. It adds what the result keeps alive to `constants`.
using SubgraphCompiler = std::shared_ptr<const CompiledSubgraph> (*)(
    const Subgraph&, const PassContext&, KernelSetup&, std::vector<ConstantPtr>& constants);

// Throws Error, naming the node, if no kernel accepts it. A context for a GPU that names no device
// gives kernels that can only be looked at. `compile` may be null for a node without subgraphs.
BoundKernel BindKernel(const PassContext& context, const NodeView& node, SubgraphCompiler compile);

}  // namespace opreg

#endif  // OPREG_COMPILER_BIND_KERNEL_H_
