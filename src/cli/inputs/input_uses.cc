#include "cli/inputs/input_uses.h"

#include <algorithm>

#include "graph/attr_text.h"

namespace opreg::cli {
namespace {

// Its outputs hold elements of its first input.
bool KeepsElements(std::string_view op) {
  constexpr std::string_view kOps[] = {
      "BlockGrad", "Cast",     "Flatten",     "Reshape",     "SliceChannel",  "SwapAxis",
      "_copy",     "_np_copy", "_np_reshape", "_np_squeeze", "_np_transpose", "_npx_reshape",
      "_split_v2", "amp_cast", "expand_dims", "reverse",     "slice",         "slice_axis",
      "squeeze",   "tile",     "transpose"};
  return std::ranges::count(kOps, op) > 0;
}

InputUse UseAt(const NodeView& node, int input) {
  const std::string& op = node.attrs().op->name;
  const auto attribute = [&](std::string_view key, int64_t usual) {
    const auto found = node.attrs().dict.find(key);
    return found == node.attrs().dict.end() ? usual : ParseInteger(found->second).value_or(usual);
  };
  const auto extent = [&](int of, int64_t axis) {
    const Shape& shape = node.in(of).shape;
    return axis >= -shape.rank() && axis < shape.rank() ? shape[shape.Axis(axis)] : kUnknownExtent;
  };
  if (input == 0 && (op.ends_with("Embedding") || op.ends_with("_embedding"))) {
    return {InputUse::kIds, extent(1, 0)};
  }
  if (input == 0 && op == "one_hot") return {InputUse::kIds, attribute("depth", kUnknownExtent)};
  if (input != 1) return {};
  if (op == "take") return {InputUse::kIds, extent(0, attribute("axis", 0))};
  if (op == "pick") return {InputUse::kIds, extent(0, attribute("axis", -1))};
  if (op.starts_with("Sequence")) return {InputUse::kLengths, extent(0, attribute("axis", 0))};
  if (op == "softmax") return {InputUse::kLengths, extent(0, attribute("axis", -1))};
  return {};
}

}  // namespace

ByName<InputUse> FindInputUses(const Graph& graph) {
  ByName<InputUse> uses;
  std::vector<InputUse*> origins(graph.values.size());
  for (const ValueId id : graph.variables) {
    if (!graph.values[id].constant) origins[id] = &uses[graph.values[id].name];
  }
  int64_t steps = kUnknownExtent;  // Of a sequence of ids.
  bool takes_ids = false;
  for (const Node& node : graph.nodes) {
    if (node.attrs->op == nullptr || node.inputs.empty()) continue;
    if (KeepsElements(node.attrs->op->name)) {
      for (const ValueId id : node.outputs) origins[id] = origins[node.inputs[0]];
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      InputUse* known = origins[node.inputs[i]];
      const InputUse use = known != nullptr ? UseAt({graph, node}, i) : InputUse();
      if (use.kind == InputUse::kNumbers) continue;
      if (known->limit < 0 || (use.limit > 0 && use.limit < known->limit)) *known = use;
      if (use.kind != InputUse::kIds) continue;
      takes_ids = true;
      const Shape& ids = graph.values[node.inputs[i]].shape;
      if (ids.rank() > 0) steps = std::max(steps, *std::ranges::max_element(ids));
    }
  }
  // Arithmetic hides the rest, but beside ids their names tell.
  for (auto& [name, use] : uses) {
    if (!takes_ids || use.kind != InputUse::kNumbers) continue;
    if (name.find("mask") != std::string::npos) use = {InputUse::kMask};
    if (name.find("len") != std::string::npos) use = {InputUse::kLengths, steps};
  }
  return uses;
}

}  // namespace opreg::cli
