// Chooses and builds the kernel of a node.
#ifndef OPREG_COMPILER_KERNEL_SELECTION_H_
#define OPREG_COMPILER_KERNEL_SELECTION_H_

#include <vector>

#include "opreg/kernel.h"
#include "opreg/pass.h"

namespace opreg {

// The kernel of the highest level that accepts the node, or null. In a plan for a GPU, it is one of
// the host's if none of the GPU's does.
const KernelDef* SelectKernel(const PassContext& context, const NodeView& node);

// The same context, but for the CPU.
PassContext OnHost(PassContext context);

// The operators that carry a tensor across.
inline constexpr const char* kToGpuOp = "_opreg_to_gpu";
inline constexpr const char* kToHostOp = "_opreg_to_host";

// Where a node runs.
enum class Placement { kHost, kGpu, kToGpu, kToHost };
Placement PlacementOf(const PassContext& context, const NodeView& node);
inline bool ReadsGpu(Placement placement) {
  return placement == Placement::kGpu || placement == Placement::kToHost;
}
inline bool WritesGpu(Placement placement) {
  return placement == Placement::kGpu || placement == Placement::kToGpu;
}

using GpuConstantPtr = std::shared_ptr<const std::byte>;

// Whether someone else has a kernel for the operator, which may claim some of its nodes.
bool MayBeClaimed(const PassContext& context, const Op* op);
// False if someone else's kernel has claimed the node, which passes must then leave as it is.
bool MayRewrite(const PassContext& context, const NodeView& node);

// `uses` is from CountUses.
bool UsesOnlyFirstOutput(const Node& node, const std::vector<int>& uses);

// Whether output 0 can simply share the memory of input 0.
bool IsView(const PassContext& context, const NodeView& node, const std::vector<int>& uses);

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

// The constant of this id: the one in the context's cache, or a new one that `fill` writes.
ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill);

// The same on the context's GPU. `elements` gives them on the host, if they are needed.
GpuConstantPtr UploadConstant(const PassContext& context, Digest id,
                              FunctionRef<ConstantPtr()> elements);

// Identifies a kernel by its address, which is its own for as long as its registry lives.
Digest DigestOf(const KernelDef& kernel);

// Adds a value's shape and dtype to a digest, and its contents if it is constant.
Digest WithValue(const Digest& digest, const Value& value);

}  // namespace opreg

#endif  // OPREG_COMPILER_KERNEL_SELECTION_H_
