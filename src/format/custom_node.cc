#include "format/custom_node.h"

#include <vector>

#include "base/text.h"
#include "opreg/plugin.h"

namespace opreg {
namespace {

constexpr std::string_view kOpType = "op_type";
constexpr size_t kMostSuggestions = 20;

}  // namespace

bool IsCustomNode(std::string_view op) { return op == "Custom" || op == "_npi_Custom"; }

void ResolveCustomNode(NodeAttrs& attrs, const Snapshot& registry) {
  const auto type = attrs.dict.find(kOpType);
  Require(type != attrs.dict.end(), "it has no attribute 'op_type'");
  attrs.op = registry.GetOp(registry.Get(kCustomOpTypes, type->second));
  attrs.dict.erase(type);
}

void MissingOpTypes::Check(const AttrDict& dict, std::string_view node) {
  const auto type = dict.find(kOpType);
  if (type != dict.end() && registry_.Find(kCustomOpTypes, type->second) == nullptr) {
    first_nodes_.emplace(type->second, node);
  }
}

std::string MissingOpTypes::Complaint() const {
  if (first_nodes_.empty()) return {};
  const std::vector<std::string_view> known = registry_.ListNames(kCustomOpTypes);
  std::vector<std::string> lines;
  lines.reserve(first_nodes_.size());
  for (const auto& [type, node] : first_nodes_) {
    lines.push_back(Str(Quoted(type), " in node ", node,
                        lines.size() < kMostSuggestions ? Suggestion(type, known) : ""));
  }
  return Str("Custom nodes need a plug-in (see OPREG_PLUGINS) that supplies the op_type ",
             Join(lines));
}

}  // namespace opreg
