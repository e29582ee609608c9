// Inputs come from the host and outputs go to it. In between, a value is on the side of the node
// that computes it, and is carried across, once, if a node on the other side reads it. Constants
// need no step for that: a segment keeps each wherever it is read.
//
// The nodes are then sorted into turns of the host and of the GPU, each node into the earliest that
// it can. That makes the GPU's turns few and long, and each can be replayed by one launch.
#include <algorithm>
#include <map>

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
      : graph_(graph),
        context_(context),
        homes_(graph.values.size(), kHost),
        turns_(homes_.size()) {
    for (size_t id = 0; id < homes_.size(); ++id) {
      if (graph.values[id].constant) homes_[id] = kBoth;
    }
  }

  void Place() && {
    const std::vector<int> uses = CountUses(graph_);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (IsView(context_, {graph_, node}, uses)) {
        homes_[node.outputs[0]] = homes_[node.inputs[0]];
        Schedule(std::move(node), kBoth);
      } else {
        const Placement placement = PlacementOf(context_, {graph_, node});
        for (ValueId& id : node.inputs)
          id = Fetch(id, ReadsGpu(placement) ? kGpu : kHost, node.attrs.get());
        for (const ValueId id : node.outputs) homes_[id] = WritesGpu(placement) ? kGpu : kHost;
        if (placement == Placement::kGpu) {
          Schedule(std::move(node), kGpu);
        } else {  // These keep their order, in which they draw random numbers.
          hosts_turn_ = Schedule(std::move(node), kHost, hosts_turn_);
        }
      }
    }
    for (ValueId& id : graph_.outputs) id = Fetch(id, kHost, nullptr);
    for (auto& [turn, node] : schedule_) graph_.nodes.push_back(std::move(node));
  }

 private:
  enum Home { kHost, kGpu, kBoth };

  // Returns its turn, which is at least `turn`. The host has the even ones, and the copies.
  int Schedule(Node node, Home side, int turn = 0) {
    for (const ValueId id : node.inputs) turn = std::max(turn, turns_[id]);
    if (side != kBoth && (turn % 2 == 0) != (side == kHost)) ++turn;
    turns_.resize(graph_.values.size());
    for (const ValueId id : node.outputs) turns_[id] = turn;
    schedule_.emplace(turn, std::move(node));
    return turn;
  }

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
    Schedule({attrs, {id}, {twin->second}}, kHost);
    return twin->second;
  }

  Graph& graph_;
  const PassContext& context_;
  std::vector<Home> homes_;
  HashMap<ValueId, ValueId> twins_;  // The same elements on the other side.
  std::vector<int> turns_;           // In which each value is computed.
  int hosts_turn_ = 0;
  std::multimap<int, Node> schedule_;  // It keeps the order within a turn.
};

}  // namespace

void PlaceOnGpu(Graph& graph, const PassContext& context) {
  if (context.device == DeviceType::kGpu) Placer(graph, context).Place();
}

}  // namespace opreg
