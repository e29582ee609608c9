#include <algorithm>

#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg {

void ExpandNodes(Graph& graph, const PassContext& context) {
  const auto find = [&](const Node& node) -> const FExpand* {
    const FExpand* expand = context.registry.Find(node.attrs->op, kExpand);
    return expand != nullptr && SelectKernel(context, {graph, node}) == nullptr ? expand : nullptr;
  };
  const auto visit = [&](Rewriter& rewriter, const Node& node) {
    const FExpand* expand = find(node);
    if (expand == nullptr) return rewriter.Keep(node);
    const std::vector<ValueId> results = (*expand)(rewriter, node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Value& needed = graph.values[node.outputs[i]];
      const Value& found = graph.values[results.at(i)];
      Require(found.shape == needed.shape && found.dtype == needed.dtype, "output ", i, " is ",
              found.dtype, found.shape, ", but ", needed.dtype, needed.shape, " is expected");
      rewriter.Replace(node.outputs[i], results[i]);
    }
  };
  // What a node expands to may be defined by others in turn.
  while (std::any_of(graph.nodes.begin(), graph.nodes.end(), find)) {
    Rewriter::Run(graph, context, visit);
  }
}

}  // namespace opreg
