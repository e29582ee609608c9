#include "quantize/network.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "opreg/rewriter.h"

namespace opreg::quantize {
namespace {

bool NameHasOneOf(const Node& node, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return node.attrs->op->name.find(part) != std::string::npos;
  });
}

bool AnyOf(const std::vector<ValueId>& ids, const std::vector<bool>& holds) {
  return std::ranges::any_of(ids, [&](ValueId id) { return holds[id]; });
}

void RequireFloat(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const bool is_quantized =
        NameHasOneOf(node, {"quantize", "intgemm"}) || AttrOf(node, "quantized", false);
    Require(!is_quantized, "the model is quantised already: it has ", Describe(*node.attrs));
  }
}

// They would keep apart the nodes that can be fused, or that can pass on 8 bits.
void BypassCopies(Graph& graph, const Graph& inferred, const Snapshot& registry) {
  std::vector<ValueId> sources(graph.values.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) id = sources[id];
    if (IsOneOf(node, {"Dropout", "_copy", "BlockGrad"}) &&
        !Holds(registry, kIsRandom, {inferred, node})) {
      sources[node.outputs[0]] = node.inputs[0];
    }
  }
  RemoveUnused(graph);
}

std::vector<bool> FindWhatFollowsChoices(const Graph& graph, const Snapshot& registry) {
  std::vector<bool> is_rounded(graph.values.size());
  std::vector<bool> follows(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool reads_rounded = AnyOf(node.inputs, is_rounded);
    const bool chooses = NameHasOneOf(node, {"nms", "Proposal", "Detection", "topk", "argm", "sort",
                                             "boolean_mask", "bipartite_matching"});
    const bool is_after = AnyOf(node.inputs, follows) || (chooses && reads_rounded) ||
                          Holds(registry, kIsRandom, {graph, node});
    for (const ValueId id : node.outputs) {
      follows[id] = is_after;
      is_rounded[id] =
          reads_rounded || IsOneOf(node, {"Convolution", "FullyConnected", "Embedding"});
    }
  }
  return follows;
}

// For each value: whether one of `ends` is computed from it, or is it.
std::vector<bool> FindAncestors(const Graph& graph, std::span<const ValueId> ends) {
  std::vector<bool> is_ancestor(graph.values.size());
  for (const ValueId id : ends) is_ancestor[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!AnyOf(node->outputs, is_ancestor)) continue;
    for (const ValueId id : node->inputs) is_ancestor[id] = true;
  }
  return is_ancestor;
}

bool Squashes(const Node& node) {
  return IsOneOf(node, {"softmax", "log_softmax", "SoftmaxOutput", "SoftmaxActivation", "sigmoid",
                        "LogisticRegressionOutput"}) ||
         (IsOneOf(node, {"Activation"}) && AttrOf<std::string>(node, "act_type", "") == "sigmoid");
}

}  // namespace

Network::Network(Signature signature, std::span<const TensorInfo> inputs, const Snapshot& registry)
    : registry(registry), graph(signature.graph()) {
  RequireFloat(graph);
  for (const TensorInfo& input : inputs) signature.Declare(input);
  inferred = signature.Infer();
  BypassCopies(graph, inferred, registry);
  inferred.nodes = graph.nodes;
  follows_choice = FindWhatFollowsChoices(inferred, registry);
}

std::vector<ValueId> FindProbes(const Network& network, std::span<const ValueId> layer_outputs) {
  const Graph& graph = network.inferred;
  std::vector<const Node*> producers(graph.values.size());
  std::vector<bool> follows_layer(graph.values.size());
  for (const ValueId id : layer_outputs) follows_layer[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      producers[id] = &node;
      if (AnyOf(node.inputs, follows_layer)) follows_layer[id] = true;
    }
  }

  std::vector<ValueId> probes;
  std::vector<ValueId> chosen;
  for (const ValueId id : graph.outputs) {
    if (!follows_layer[id]) continue;
    if (network.follows_choice[id] || graph.values[id].dtype != DType::kFloat32) {
      chosen.push_back(id);
    } else {
      probes.push_back(Squashes(*producers[id]) ? producers[id]->inputs[0] : id);
    }
  }

  std::vector<ValueId> operands;
  for (const ValueId id : layer_outputs) {
    operands.insert(operands.end(), producers[id]->inputs.begin(), producers[id]->inputs.end());
  }
  const std::vector<bool> feeds_layer = FindAncestors(graph, operands);
  const std::vector<bool> feeds_choice = FindAncestors(graph, chosen);
  for (const ValueId id : layer_outputs) {
    if (feeds_choice[id] && !feeds_layer[id]) probes.push_back(id);
  }
  std::ranges::sort(probes);
  probes.erase(std::unique(probes.begin(), probes.end()), probes.end());
  return probes;
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.attrs->op->name) > 0;
}

}  // namespace opreg::quantize
