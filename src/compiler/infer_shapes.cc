#include "base/text.h"
#include "compiler/passes.h"
#include "graph/propagate.h"

namespace opreg {
namespace {

void RequireVariableShapes(const Graph& graph) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> unknown;
  for (const ValueId id : graph.variables) {
    const Value& variable = graph.values[id];
    if (!variable.shape.is_known()) unknown.push_back(Quoted(variable.name));
  }
  if (unknown.empty()) return;
  const size_t count = unknown.size();
  unknown.resize(std::min(count, kMostNamed));
  Fail("an input shape is missing: no shape was given, or can be inferred, for ", Join(unknown),
       count > kMostNamed ? Str(" and ", count - kMostNamed, " more") : "");
}

}  // namespace

void InferShapes(Graph& graph, const PassContext& context) {
  Propagate<Shape>(graph, context.registry);
  RequireVariableShapes(graph);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      const Shape& shape = graph.values[id].shape;
      if (shape.is_known()) continue;
      Fail(Describe(*node.attrs), ": its output shape cannot be inferred beyond ", shape);
    }
  }
  graph.attrs["shape"] = true;
}

}  // namespace opreg
