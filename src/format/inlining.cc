#include "format/inlining.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "opreg/error.h"

namespace opreg {
namespace {

// Appends the nodes of the caller's subgraph, and returns the values that are its outputs.
std::vector<ValueId> AppendSubgraph(Graph& graph, const Node& caller) {
  const Graph& subgraph = *caller.attrs->subgraphs[0];
  std::vector<ValueId> outer(subgraph.values.size());
  for (size_t i = 0; i < caller.inputs.size(); ++i) outer[subgraph.variables[i]] = caller.inputs[i];
  for (Node node : subgraph.nodes) {
    const auto attrs = std::make_shared<NodeAttrs>(*node.attrs);
    attrs->name = Str(caller.attrs->name, "_", attrs->name);
    node.attrs = attrs;
    for (ValueId& id : node.inputs) id = outer[id];
    for (ValueId& id : node.outputs) {
      outer[id] = graph.Add({});
      id = outer[id];
    }
    graph.nodes.push_back(std::move(node));
  }
  std::vector<ValueId> outputs = subgraph.outputs;
  for (ValueId& id : outputs) id = outer[id];
  return outputs;
}

}  // namespace

bool IsCachedOp(const NodeAttrs& attrs) {
  return attrs.op != nullptr && attrs.op->name == "_CachedOp";
}

void InlineCachedOps(Graph& graph) {
  const auto is_cached = [](const Node& node) { return IsCachedOp(*node.attrs); };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_cached)) return;
  std::vector<ValueId> replacements(graph.values.size());
  std::iota(replacements.begin(), replacements.end(), 0);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& id : node.inputs) id = replacements[id];
    if (!is_cached(node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    // Each inner node gets a copy of the name.
    constexpr size_t kLongestName = 1024;
    Require(node.attrs->name.size() <= kLongestName, "the name of a _CachedOp has ",
            node.attrs->name.size(), " characters; the limit is ", kLongestName);
    const std::vector<ValueId> outputs = AppendSubgraph(graph, node);
    for (size_t i = 0; i < outputs.size(); ++i) replacements[node.outputs[i]] = outputs[i];
    Require(graph.nodes.size() <= kMaxNodes && graph.values.size() <= kMaxValues,
            "with its subgraphs, the graph exceeds the limits of ", kMaxNodes, " nodes and ",
            kMaxValues, " values");
  }
  for (ValueId& id : graph.outputs) id = replacements[id];
}

}  // namespace opreg
