#include "graph/propagate.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <numeric>

#include "base/text.h"
#include "graph/inference_traits.h"

namespace opreg {
namespace {

// The nodes whose rules must run: first all of them, in order, and then those with new facts around
// them. Of these a wide node waits for all narrower ones. Facts travel backwards one node at a
// time, and running it after each step would take quadratic time.
class Worklist {
 public:
  explicit Worklist(const Graph& graph) : graph_(graph), is_queued_(graph.nodes.size(), true) {
    queues_[0].resize(graph.nodes.size());
    std::iota(queues_[0].begin(), queues_[0].end(), 0);
  }

  void Add(size_t index) {
    if (is_queued_[index]) return;
    is_queued_[index] = true;
    const Node& node = graph_.nodes[index];
    queues_[std::bit_width((node.inputs.size() + node.outputs.size()) / kNarrow)].push_back(index);
  }

  const Node* Take() {
    for (auto& [width, queue] : queues_) {
      if (queue.empty()) continue;
      const size_t index = queue.front();
      queue.pop_front();
      is_queued_[index] = false;
      return &graph_.nodes[index];
    }
    return nullptr;
  }

 private:
  static constexpr size_t kNarrow = 16;

  const Graph& graph_;
  std::vector<bool> is_queued_;
  std::map<size_t, std::deque<size_t>> queues_;
};

}  // namespace

template <typename T>
void Propagate(Graph& graph, const Snapshot& registry, OnConflict on_conflict) {
  std::vector<absl::InlinedVector<size_t, 3>> neighbours(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) neighbours[id].push_back(index);
    for (const ValueId id : graph.nodes[index].outputs) neighbours[id].push_back(index);
  }
  Worklist worklist(graph);

  // What is known only grows, which is why this ends.
  const auto learn = [&](ValueId id, const T& more) {
    T& known = graph.values[id].*InferenceTraits<T>::kMember;
    const T before = known;
    Require(InferenceTraits<T>::Merge(known, more), "one value is needed with ",
            InferenceTraits<T>::kNoun, " ", before, " and with ", more);
    if (known == before) return;
    for (const size_t index : neighbours[id]) worklist.Add(index);
  };
  while (const Node* next = worklist.Take()) {
    const Node& node = *next;
    if (node.attrs->op == nullptr) continue;
    try {
      Inference<T> inference(registry, graph, node);
      InferenceTraits<T>::RunRule(inference);
      for (int i = 0; i < inference.num_inputs(); ++i) learn(node.inputs[i], inference.in(i));
      for (int i = 0; i < inference.num_outputs(); ++i) learn(node.outputs[i], inference.out(i));
    } catch (Error& error) {
      if (on_conflict == OnConflict::kSkipNode) continue;
      Reword(error, Str(Describe(*node.attrs), ": ", error.what()));
      throw;
    }
  }
}

template void Propagate<Shape>(Graph&, const Snapshot&, OnConflict);
template void Propagate<DType>(Graph&, const Snapshot&, OnConflict);

void CompleteVariableShapes(Graph& graph, const Snapshot& registry) {
  Propagate<Shape>(graph, registry);
  std::vector<std::string> unknown;
  for (const ValueId id : graph.variables) {
    if (!graph.values[id].shape.is_known()) unknown.push_back(graph.values[id].name);
  }
  if (unknown.empty()) return;
  Fail("an input shape is missing: no shape was given, or can be inferred, for ",
       FirstFew(unknown));
}

void CompleteVariableTypes(Graph& graph, const Snapshot& registry) {
  const auto is_open = [&](ValueId id) { return graph.values[id].dtype == DType::kUnknown; };
  if (std::none_of(graph.variables.begin(), graph.variables.end(), is_open)) return;
  Graph trial = graph;
  Propagate<DType>(trial, registry, OnConflict::kSkipNode);
  for (const ValueId id : graph.variables) {
    const DType implied = trial.values[id].dtype;
    graph.values[id].dtype = implied == DType::kUnknown ? DType::kFloat32 : implied;
  }
}

}  // namespace opreg
