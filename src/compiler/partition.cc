#include "compiler/partition.h"

#include <algorithm>

#include "base/text.h"
#include "compiler/passes.h"
#include "graph/origin.h"
#include "graph/outputs.h"
#include "graph/propagate.h"
#include "graph/shape_probe.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

const std::string* FindProbe(const Snapshot& registry, const Node& node) {
  const std::string* probe = registry.Find(node.attrs->op, kShapeProbe);
  return node.attrs->dict.contains(kProbed) ? nullptr : probe;
}

// When a value can be had. Both parts compute what they need from weights, so that it stays
// constant in each.
enum When { kAnyTime, kEarly, kLate };

class Partitioner {
 public:
  Partitioner(Graph& graph, const Snapshot& registry)
      : graph_(graph), registry_(registry), when_(graph.values.size()) {}

  std::optional<DeferredGraph> Cut() && {
    for (const ValueId id : graph_.variables) {
      const Value& variable = graph_.values[id];
      when_[id] = variable.constant ? kAnyTime : variable.shape.is_known() ? kEarly : kLate;
    }
    rest_.graph = graph_;
    rest_.graph.nodes.clear();
    for (const Node& node : graph_.nodes) Place(node);
    if (probes_.empty()) return std::nullopt;
    FindLiveIns();

    graph_.outputs.clear();
    for (Node& probe : probes_) {
      probe.outputs = {graph_.outputs.emplace_back(graph_.Add({}))};
      graph_.nodes.push_back(std::move(probe));
    }
    graph_.outputs.insert(graph_.outputs.end(), rest_.live_ins.begin(), rest_.live_ins.end());
    RemoveUnused(graph_);
    return std::move(rest_);
  }

 private:
  void Place(const Node& node) {
    When when = kAnyTime;
    for (const ValueId id : node.inputs) when = std::max(when, when_[id]);
    const auto is_known = [&](ValueId id) { return graph_.values[id].shape.is_known(); };
    if (when != kLate && !std::all_of(node.outputs.begin(), node.outputs.end(), is_known)) {
      when = kLate;
      if (const std::string* op = FindProbe(registry_, node)) AddProbe(*op, node);
    } else if (when == kAnyTime && Holds(registry_, kIsRandom, {graph_, node})) {
      when = kEarly;  // It must be drawn only once.
    }
    for (const ValueId id : node.outputs) when_[id] = when;
    if (when != kEarly) rest_.graph.nodes.push_back(node);
  }

  void AddProbe(const std::string& op, const Node& node) {
    auto attrs = std::make_shared<NodeAttrs>(*node.attrs);
    attrs->dict[kOrigin] = OriginOf(*node.attrs);
    attrs->op = registry_.GetOp(op);
    registry_.ParseAttrs(*attrs);
    probes_.push_back({std::move(attrs), node.inputs, {}});
    rest_.probed_nodes.push_back(rest_.graph.nodes.size());
  }

  void FindLiveIns() {
    const std::vector<int> uses = CountUses(rest_.graph);
    std::erase_if(rest_.graph.variables, [&](ValueId id) { return when_[id] == kEarly; });
    for (ValueId id = 0; id < std::ssize(uses); ++id) {
      if (when_[id] != kEarly || uses[id] == 0) continue;
      rest_.live_ins.push_back(id);
      rest_.graph.variables.push_back(id);
    }
  }

  Graph& graph_;
  const Snapshot& registry_;
  std::vector<When> when_;
  std::vector<Node> probes_;
  DeferredGraph rest_;
};

}  // namespace

std::vector<Value> DeferredGraph::Outputs(const Snapshot& registry) const {
  try {
    Graph typed = graph;
    Propagate<DType>(typed, registry);
    return OutputsOf(typed);
  } catch (const Error&) {
    return OutputsOf(graph);  // Weights will be converted, to dtypes that only compiling can tell.
  }
}

void DeferredGraph::ReadProbes(std::span<const void* const> outputs,
                               std::vector<int64_t>& probed) const {
  probed.clear();
  for (size_t i = 0; i < probed_nodes.size(); ++i) {
    const auto* numbers = static_cast<const int64_t*>(outputs[i]);
    probed.insert(probed.end(), numbers, numbers + probe_sizes[i]);
  }
}

int64_t DeferredGraph::SourceOf(ValueId variable) const {
  const auto found = std::ranges::lower_bound(live_ins, variable);
  if (found != live_ins.end() && *found == variable)
    return std::ssize(probed_nodes) + (found - live_ins.begin());
  Fail("variable ", Quoted(graph.values[variable].name),
       " cannot be set, because its shape depends on the data");
}

Graph DeferredGraph::Resolve(std::span<const int64_t> probed, const Snapshot& registry) const {
  Graph resolved = graph;
  auto next = probed.begin();
  for (size_t i = 0; i < probed_nodes.size(); next += probe_sizes[i++]) {
    Node& node = resolved.nodes[probed_nodes[i]];
    const std::vector<int64_t> numbers(next, next + probe_sizes[i]);
    node.attrs = ChangeAttrs(registry, *node.attrs,
                             {{kProbed, numbers.size() == 1 ? Str(numbers[0]) : Str(numbers)}});
  }
  RemoveUnused(resolved);
  return resolved;
}

bool HasShapeProbes(const Graph& graph, const Snapshot& registry) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [&](const Node& node) { return FindProbe(registry, node); });
}

std::optional<DeferredGraph> OptimizeFirstPart(Graph& graph, const PassContext& context) {
  std::optional<DeferredGraph> rest;
  if (HasShapeProbes(graph, context.registry)) {
    Propagate<Shape>(graph, context.registry);
    rest = Partitioner(graph, context.registry).Cut();
  }
  Optimize(graph, context);
  for (size_t i = 0; rest && i < rest->probed_nodes.size(); ++i) {
    rest->probe_sizes.push_back(graph.values[graph.outputs[i]].shape.size());
  }
  for (size_t i = 0; rest && i < rest->live_ins.size(); ++i) {
    const ValueId output = graph.outputs[rest->probed_nodes.size() + i];
    rest->graph.values[rest->live_ins[i]].dtype = graph.values[output].dtype;
  }
  return rest;
}

}  // namespace opreg
