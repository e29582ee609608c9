#include "compiler/passes.h"
#include "graph/propagate.h"

namespace opreg {

void InferShapes(Graph& graph, const PassContext& context) {
  CompleteVariableShapes(graph, context.registry);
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
