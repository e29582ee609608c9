// Chooses and builds the kernel of a node.
#ifndef OPREG_GRAPH_DISPATCH_H_
#define OPREG_GRAPH_DISPATCH_H_

#include <vector>

#include "opreg/kernel.h"
#include "opreg/pass.h"

namespace opreg {

// The kernel of the highest level that accepts the node, or null.
const KernelDef* SelectKernel(const PassContext& context, const NodeView& node);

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
};

// Throws Error, naming the node, if no kernel accepts it.
BoundKernel BindKernel(const PassContext& context, const NodeView& node);

// For a kernel that compiles a subgraph: the context of the plan that it is built for, and a way to
// count the subgraph's constants among its own.
const PassContext& ContextOf(KernelSetup& setup);
void ChargeTo(KernelSetup& setup, ConstantPtr constant);

// The constant of this id: the one in the context's cache, or a new one that `fill` writes.
ConstantPtr ComputeConstant(const PassContext& context, Digest id, int64_t bytes,
                            FunctionRef<void(std::byte*)> fill);

// Identifies a kernel by its address, which is its own for as long as its registry lives.
Digest DigestOf(const KernelDef& kernel);

// Adds a value's shape and dtype to a digest, and its contents if it is constant.
Digest WithValue(const Digest& digest, const Value& value);

}  // namespace opreg

#endif  // OPREG_GRAPH_DISPATCH_H_
