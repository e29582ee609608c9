#include "runtime/outputs.h"

#include <map>

#include "base/text.h"
#include "opreg/rewriter.h"

namespace opreg {

Names FullOutputNames(const Snapshot& registry, const Node& node) {
  Names names = OutputNames(registry, node);
  for (std::string& name : names) name = Str(node.attrs->name, "_", name);
  return names;
}

Names NameOutputs(const Graph& graph, const Snapshot& registry) {
  Names of_values(graph.values.size());
  for (const ValueId id : graph.variables) of_values[id] = graph.values[id].name;
  for (const Node& node : graph.nodes) {
    const Names names = FullOutputNames(registry, node);
    for (size_t i = 0; i < names.size(); ++i) of_values[node.outputs[i]] = names[i];
  }
  Names names;
  for (const ValueId id : graph.outputs) names.push_back(of_values[id]);
  return names;
}

void SelectOutputs(Graph& graph, const Names& keys, const Snapshot& registry) {
  std::map<std::string, ValueId> outputs;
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
    std::vector<std::string_view> known;
    known.reserve(nodes.size());
    for (const auto& [name, id] : nodes) known.push_back(name);
    Fail("no node or output is named ", Quoted(key), Suggestion(key, known));
  };
  graph.outputs.clear();
  for (const std::string& key : keys) graph.outputs.push_back(find(key));
  RemoveUnused(graph);
}

}  // namespace opreg
