// The small passes.
#include <algorithm>

#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "graph/origin.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg {

void DropIgnoredInputs(Graph& graph, const PassContext& context) {
  const ConstantPtr no_elements = std::make_shared<Constant>();
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, Node node) {
    for (const int index : Indices(context.registry, kIgnoreInputs, *node.attrs)) {
      ValueId& id = node.inputs.at(index);
      id = rewriter.Add({rewriter.shape(id), rewriter.dtype(id), no_elements});
    }
    rewriter.Keep(std::move(node));
  });
}

void RemoveIdentities(Graph& graph, const PassContext& context) {
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& node) {
    const NodeView view = rewriter.View(node);
    if (IsView(context, view, rewriter.uses()) && view.in(0).shape == view.out().shape &&
        view.in(0).dtype == view.out().dtype) {
      rewriter.Replace(node.outputs[0], node.inputs[0]);
    } else {
      rewriter.Keep(node);
    }
  });
}

void LowerNodes(Graph& graph, const PassContext& context) {
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& node) {
    const FLower* lower = context.registry.Find(node.attrs->op, kLower);
    if (lower != nullptr && UsesOnlyFirstOutput(node, rewriter.uses()) &&
        MayRewrite(context, rewriter.View(node))) {
      if (const std::optional<ValueId> lowered = (*lower)(rewriter, node)) {
        return rewriter.Replace(node.outputs[0], *lowered);
      }
    }
    rewriter.Keep(node);
  });
}

// An output that shared the memory of an input would change when the input is set again.
void DetachOutputs(Graph& graph, const PassContext& context) {
  std::vector<bool> is_input(graph.values.size());
  for (const ValueId id : graph.variables) is_input[id] = !graph.values[id].constant;
  const std::vector<int> uses = CountUses(graph);
  for (const Node& node : graph.nodes) {
    is_input[node.outputs[0]] =
        !node.inputs.empty() && is_input[node.inputs[0]] && IsView(context, {graph, node}, uses);
  }
  for (ValueId& id : graph.outputs) {
    if (!is_input[id]) continue;
    const ValueId copy = graph.Add({graph.values[id].shape, graph.values[id].dtype});
    const auto attrs = MakeAttrs(context.registry, "_opreg_copy", "output", {{kOrigin, "copy"}});
    graph.nodes.push_back({attrs, {id}, {copy}});
    id = copy;
  }
}

}  // namespace opreg
