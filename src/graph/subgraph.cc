#include "opreg/subgraph.h"

#include "graph/inference_traits.h"
#include "graph/propagate.h"

namespace opreg {

template <typename T>
void InferSubgraph(const Snapshot& registry, const Graph& subgraph, const Ints& sources,
                   std::vector<T>& inputs, std::vector<T>& outputs) {
  using Traits = InferenceTraits<T>;
  const auto learn = [](T& known, const T& more) {
    Require(Traits::Merge(known, more), "one value of its subgraph is needed with ", Traits::kNoun,
            " ", known, " and with ", more);
  };
  Graph graph = subgraph;
  const auto inner = [&](ValueId id) -> T& { return graph.values[id].*Traits::kMember; };
  for (size_t i = 0; i < sources.size(); ++i) inner(graph.variables.at(i)) = inputs.at(sources[i]);
  for (size_t i = 0; i < outputs.size(); ++i) learn(inner(graph.outputs.at(i)), outputs[i]);
  Propagate<T>(graph, registry);
  for (size_t i = 0; i < sources.size(); ++i) learn(inputs[sources[i]], inner(graph.variables[i]));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = inner(graph.outputs[i]);
}

template void InferSubgraph(const Snapshot&, const Graph&, const Ints&, std::vector<Shape>&,
                            std::vector<Shape>&);
template void InferSubgraph(const Snapshot&, const Graph&, const Ints&, std::vector<DType>&,
                            std::vector<DType>&);

}  // namespace opreg
