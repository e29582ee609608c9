#include "graph/outputs.h"

#include <algorithm>
#include <map>

#include "base/hash_map.h"
#include "base/text.h"
#include "opreg/rewriter.h"

namespace opreg {

std::vector<Value> OutputsOf(const Graph& graph) {
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) {
    outputs.push_back({graph.values[id].shape, graph.values[id].dtype});
  }
  return outputs;
}

Names FullOutputNames(const Snapshot& registry, const Node& node) {
  Names names = OutputNames(registry, node);
  for (std::string& name : names) name = Str(node.attrs->name, "_", name);
  return names;
}

Names NameOutputs(const Graph& graph, const Snapshot& registry) {
  HashMap<ValueId, std::string> named;
  for (const ValueId id : graph.outputs) named[id] = graph.values[id].name;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return named.contains(id); }))
      continue;
    const Names names = FullOutputNames(registry, node);
    for (size_t i = 0; i < names.size(); ++i) named[node.outputs[i]] = names[i];
  }
  Names names;
  for (const ValueId id : graph.outputs) names.push_back(named[id]);
  return names;
}

void SelectOutputs(Graph& graph, const Names& keys, const Snapshot& registry) {
  HashMap<std::string, ValueId> outputs;
  std::map<std::string, ValueId> nodes;
  for (const Node& node : graph.nodes) {
    const FCount* visible = registry.Find(node.attrs->op, kNumVisibleOutputs);
    Names names = FullOutputNames(registry, node);
    if (visible != nullptr) names.resize(std::min<size_t>(names.size(), (*visible)(*node.attrs)));
    for (size_t i = 0; i < names.size(); ++i) outputs.emplace(names[i], node.outputs[i]);
    nodes.emplace(node.attrs->name, node.outputs[0]);
  }
  const auto find = [&](const std::string& key) {
    if (const auto found = outputs.find(key + "_output"); found != outputs.end()) {
      return found->second;
    }
    if (const auto found = outputs.find(key); found != outputs.end()) return found->second;
    if (const auto found = nodes.find(key); found != nodes.end()) return found->second;
    Fail("no node or output is named ", Quoted(key), SuggestKey(key, nodes));
  };
  graph.outputs.clear();
  for (const std::string& key : keys) graph.outputs.push_back(find(key));
  RemoveUnused(graph);
}

}  // namespace opreg
