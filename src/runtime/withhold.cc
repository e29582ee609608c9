#include "runtime/withhold.h"

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "format/symbol.h"
#include "graph/propagate.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

bool IsIgnored(const Snapshot& registry, const NodeAttrs& attrs, int input) {
  return std::ranges::count(Indices(registry, kIgnoreInputs, attrs), input) > 0;
}

// A label takes its shape from its node, where other ignored inputs give the node theirs.
bool IsLabel(const Snapshot& registry, const NodeAttrs& attrs, int input) {
  return IsIgnored(registry, attrs, input) && InputName(registry, attrs, input) == "label";
}

// Follows what some values lack through the graph.
class Withholder {
 public:
  enum Lack { kNothing, kElements, kShapeAndElements };

  Withholder(Graph& graph, const Snapshot& registry)
      : graph_(graph), registry_(registry), states_(graph.values.size()) {}

  bool is_idle() const { return causes_.empty(); }

  void Mark(ValueId id, Lack lack, std::string cause) {
    states_[id] = {lack, &causes_.emplace_back(std::move(cause))};
  }

  // The cause for each output. It changes nothing yet.
  Names Trace() {
    for (Node& node : graph_.nodes) {
      if (node.attrs->op != nullptr && !is_idle()) Visit(node);
    }
    Names causes;
    causes.reserve(graph_.outputs.size());
    for (const ValueId id : graph_.outputs) {
      causes.push_back(states_[id].lack == kNothing ? "" : *states_[id].cause);
    }
    return causes;
  }

  void Cut() {
    if (is_idle()) return;
    for (const auto& [node, input] : lost_labels_) {
      node->inputs[input] =
          graph_.Add({.name = Str("the label of ", node->attrs->name, "/", graph_.values.size())});
      graph_.variables.push_back(node->inputs[input]);
    }
    const ValueId nothing = graph_.Add({{0}, DType::kFloat32, std::make_shared<Constant>()});
    for (ValueId& id : graph_.outputs) {
      if (states_[id].lack != kNothing) id = nothing;
    }
    RemoveUnused(graph_);
  }

 private:
  struct State {
    Lack lack = kNothing;
    const std::string* cause = nullptr;
  };

  void Visit(Node& node) {
    State worst;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const State& state = states_[node.inputs[i]];
      if (state.lack == kNothing) continue;
      if (IsLabel(registry_, *node.attrs, i)) {
        lost_labels_.emplace_back(&node, i);
      } else if (state.lack > worst.lack &&
                 (state.lack == kShapeAndElements || !IsIgnored(registry_, *node.attrs, i))) {
        worst = state;
      }
    }
    for (const ValueId id : node.outputs) states_[id] = worst;
  }

  Graph& graph_;
  const Snapshot& registry_;
  std::vector<State> states_;       // By value.
  std::deque<std::string> causes_;  // It never moves them.
  std::vector<std::pair<Node*, int>> lost_labels_;
};

size_t CountLost(const Names& causes) {
  return causes.size() - std::count(causes.begin(), causes.end(), "");
}

// The variables that inference leaves without a shape. Mostly there is no need to run it.
std::vector<ValueId> FindShapeless(const Graph& graph, const Snapshot& registry,
                                   const NameSet& absent) {
  const auto is_open = [&](ValueId id) {
    return !graph.values[id].name.empty() && !graph.values[id].shape.is_known();
  };
  const auto reads_open_variable = [&](const Node& node) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (is_open(node.inputs[i]) && !IsLabel(registry, *node.attrs, i)) return true;
    }
    return false;
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), reads_open_variable) &&
      std::none_of(graph.outputs.begin(), graph.outputs.end(), is_open)) {
    return {};
  }
  Graph trial = graph;
  try {
    Propagate<Shape>(trial, registry);
  } catch (const Error&) {
    trial = graph;  // The conflict comes up again, unless it goes with an absent variable.
    std::erase_if(trial.variables,
                  [&](ValueId id) { return !absent.contains(trial.values[id].name); });
  }
  std::erase_if(trial.variables, [&](ValueId id) { return trial.values[id].shape.is_known(); });
  return trial.variables;
}

}  // namespace

Names CutUnsupported(Graph& graph, const Snapshot& registry, bool needs_all) {
  Withholder withholder(graph, registry);
  for (const Node& node : graph.nodes) {
    const auto* refusal = std::any_cast<UnsupportedNode>(&node.attrs->parsed);
    if (refusal == nullptr) continue;
    const std::string cause =
        Str("node ", Quoted(node.attrs->name), " (", refusal->op,
            "): ", refusal->reason.empty() ? "its operator is not registered" : refusal->reason);
    for (const ValueId id : node.outputs) withholder.Mark(id, Withholder::kShapeAndElements, cause);
  }
  Names causes = withholder.Trace();
  if (CountLost(causes) >= (needs_all ? 1 : causes.size())) RequireSupported(graph, registry);
  withholder.Cut();
  return causes;
}

Names CutUnfed(Graph& graph, const Snapshot& registry, const NameSet& absent) {
  Withholder withholder(graph, registry);
  const auto mark = [&](ValueId id, Withholder::Lack lack) {
    const std::string& name = graph.values[id].name;
    withholder.Mark(id, lack,
                    Str(Quoted(name), lack == Withholder::kElements
                                          ? ", which was never set"
                                          : ", whose shape was not given and cannot be inferred"));
  };
  for (const ValueId id : graph.variables) {
    if (absent.contains(graph.values[id].name)) mark(id, Withholder::kElements);
  }
  for (const ValueId id : FindShapeless(graph, registry, absent))
    mark(id, Withholder::kShapeAndElements);
  Names causes = withholder.Trace();
  if (absent.empty() && CountLost(causes) == causes.size()) return Names(causes.size());
  withholder.Cut();
  return causes;
}

}  // namespace opreg
