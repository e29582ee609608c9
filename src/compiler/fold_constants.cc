#include <algorithm>

#include "base/text.h"
#include "compiler/bind_kernel.h"
#include "compiler/passes.h"
#include "graph/compile_cache.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

using Outputs = std::vector<Constant>;

// Everything that the node's outputs depend on, so that another plan finds them again.
Digest Identify(const KernelDef& kernel, const NodeView& node) {
  Digest id = DigestOf(kernel);
  for (const auto& [key, text] : node.attrs().dict) id = id.Then(key).Then(text);
  for (int i = 0; i < node.num_inputs(); ++i) id = WithValue(id, node.in(i));
  for (int i = 0; i < node.num_outputs(); ++i) id = WithValue(id, node.out(i));
  return id;
}

std::shared_ptr<const Outputs> Evaluate(const PassContext& context, const NodeView& node,
                                        const Digest& id) {
  const BoundKernel kernel = BindKernel(context, node, nullptr);
  std::vector<const void*> inputs(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) inputs[i] = node.in(i).constant->bytes.data();
  auto results = std::make_shared<Outputs>();
  std::vector<void*> outputs;
  for (int i = 0; i < node.num_outputs(); ++i) {
    results->push_back({Buffer(node.out(i).bytes()), id.Then(Str(i))});
    outputs.push_back(results->back().bytes.data());
  }
  Buffer scratch(kernel.scratch_bytes);
  Buffer thread_scratch(kernel.thread_scratch_bytes);
  WithContext(
      [&] { return Describe(node.attrs()); },
      [&] {
        kernel.run(
            {inputs, outputs, scratch.data(), {1, thread_scratch.data(), thread_scratch.size()}});
      });
  return results;
}

// The kernel with which the node can be computed now, if it can.
const KernelDef* FoldingKernel(const PassContext& context, const NodeView& node) {
  if (!node.attrs().subgraphs.empty()) return nullptr;  // They may be random, or loop for long.
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!node.in(i).constant) return nullptr;
  }
  return Holds(context.registry, kIsRandom, node) ? nullptr : SelectKernel(context, node);
}

}  // namespace

void FoldConstants(Graph& graph, const PassContext& of_plan) {
  const PassContext context = OnHost(of_plan);
  const std::vector<int> uses = CountUses(graph);
  int64_t room = kMaxPlanBytes / 8;  // Beyond it, nodes are left to run with the others.
  std::vector<Node> remaining;
  for (Node& node : graph.nodes) {
    const NodeView view(graph, node);
    const KernelDef* kernel = FoldingKernel(context, view);
    if (kernel != nullptr && IsView(context, view, uses)) {
      graph.values[node.outputs[0]].constant = view.in(0).constant;
      continue;
    }
    int64_t bytes = 0;
    for (int i = 0; i < view.num_outputs(); ++i) bytes += view.out(i).bytes();
    if (kernel == nullptr || bytes > room) {
      remaining.push_back(std::move(node));
      continue;
    }
    room -= bytes;
    const Digest id = Identify(*kernel, view);
    const auto evaluate = [&] { return Evaluate(context, view, id); };
    const auto results = context.constants == nullptr
                             ? evaluate()
                             : context.constants->folded.GetOrBuild(id, evaluate);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      graph.values[node.outputs[i]].constant = ConstantPtr(results, &(*results)[i]);
    }
  }
  graph.nodes = std::move(remaining);
  RemoveUnused(graph);
}

}  // namespace opreg
