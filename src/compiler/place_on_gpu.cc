// Inputs come from the host and outputs go to it. In between, a value is on the side of the node
// that computes it, and is carried across, once, if a node on the other side reads it. Constants
// need no step for that: a segment keeps each wherever it is read.
#include "base/hash_map.h"
#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "graph/origin.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

class Placer {
 public:
  Placer(Graph& graph, const PassContext& context)
      : graph_(graph), context_(context), homes_(graph.values.size(), kHost) {
    for (size_t id = 0; id < homes_.size(); ++id) {
      if (graph.values[id].constant) homes_[id] = kBoth;
    }
  }

  void Place() && {
    const std::vector<int> uses = CountUses(graph_);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (IsView(context_, {graph_, node}, uses)) {
        homes_[node.outputs[0]] = homes_[node.inputs[0]];
      } else {
        const Placement placement = PlacementOf(context_, {graph_, node});
        for (ValueId& id : node.inputs)
          id = Fetch(id, ReadsGpu(placement) ? kGpu : kHost, node.attrs.get());
        for (const ValueId id : node.outputs) homes_[id] = WritesGpu(placement) ? kGpu : kHost;
      }
      graph_.nodes.push_back(std::move(node));
    }
    for (ValueId& id : graph_.outputs) id = Fetch(id, kHost, nullptr);
  }

 private:
  enum Home { kHost, kGpu, kBoth };

  // `reader` is null for an output of the graph.
  ValueId Fetch(ValueId id, Home to, const NodeAttrs* reader) {
    if (homes_[id] == to || homes_[id] == kBoth) return id;
    const auto [twin, is_new] = twins_.emplace(id, id);
    if (!is_new) return twin->second;
    twin->second = graph_.Add({graph_.values[id].shape, graph_.values[id].dtype});
    const char* op = to == kGpu ? kToGpuOp : kToHostOp;
    const auto attrs = reader != nullptr
                           ? MakeAttrs(context_.registry, op, *reader, {})
                           : MakeAttrs(context_.registry, op, "output", {{kOrigin, "copy"}});
    graph_.nodes.push_back({attrs, {id}, {twin->second}});
    return twin->second;
  }

  Graph& graph_;
  const PassContext& context_;
  std::vector<Home> homes_;
  HashMap<ValueId, ValueId> twins_;  // The same elements on the other side.
};

}  // namespace

void PlaceOnGpu(Graph& graph, const PassContext& context) {
  if (context.device == DeviceType::kGpu) Placer(graph, context).Place();
}

}  // namespace opreg
