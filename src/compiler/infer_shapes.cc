#include "base/text.h"
#include "compiler/passes.h"
#include "graph/propagate.h"

namespace opreg {

void InferShapes(Graph& graph, const PassContext& context) {
  Propagate<Shape>(graph, context.registry);
  Names unknown;
  for (const ValueId id : graph.variables) {
    if (!graph.values[id].shape.is_known()) unknown.push_back(graph.values[id].name);
  }
  if (!unknown.empty()) {
    Fail("an input shape is missing: no shape was given, or can be inferred, for ",
         FirstFew(unknown));
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      const Shape& shape = graph.values[id].shape;
      if (shape.is_known()) continue;
      Fail(Describe(*node.attrs), ": its output shape cannot be inferred beyond ", shape);
    }
  }
  graph.attrs[kShapesInferred] = true;
}

}  // namespace opreg
