#include "passes/propagate.h"

#include <deque>
#include <numeric>

#include "base/text.h"
#include "graph/knowledge.h"

namespace opreg {

template <typename T>
void Propagate(Graph& graph, const Snapshot& registry, OnConflict on_conflict) {
  std::vector<std::vector<size_t>> neighbours(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) neighbours[id].push_back(index);
    for (const ValueId id : graph.nodes[index].outputs) neighbours[id].push_back(index);
  }
  std::deque<size_t> queue(graph.nodes.size());
  std::iota(queue.begin(), queue.end(), 0);
  std::vector<bool> queued(graph.nodes.size(), true);

  // Knowledge only grows, which is why this ends.
  const auto learn = [&](ValueId id, const T& more) {
    T& known = graph.values[id].*Knowledge<T>::kMember;
    const T before = known;
    Require(Knowledge<T>::Merge(known, more), "one value is needed with ", Knowledge<T>::kNoun, " ",
            before, " and with ", more);
    if (known == before) return;
    for (const size_t index : neighbours[id]) {
      if (!queued[index]) queue.push_back(index);
      queued[index] = true;
    }
  };
  for (; !queue.empty(); queue.pop_front()) {
    queued[queue.front()] = false;
    const Node& node = graph.nodes[queue.front()];
    try {
      Inference<T> inference(registry, graph, node);
      Knowledge<T>::RunRule(inference);
      for (int i = 0; i < inference.num_inputs(); ++i) learn(node.inputs[i], inference.in(i));
      for (int i = 0; i < inference.num_outputs(); ++i) learn(node.outputs[i], inference.out(i));
    } catch (const Error& error) {
      if (on_conflict == OnConflict::kThrow) Fail(Describe(*node.attrs), ": ", error.what());
    }
  }
}

template void Propagate<Shape>(Graph&, const Snapshot&, OnConflict);
template void Propagate<DType>(Graph&, const Snapshot&, OnConflict);

}  // namespace opreg
