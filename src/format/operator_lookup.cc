#include "format/operator_lookup.h"

#include <vector>

#include "base/text.h"
#include "format/upgrade.h"
#include "opreg/plugin.h"

namespace opreg {
namespace {

constexpr std::string_view kOpType = "op_type";
constexpr std::string_view kProposal = "proposal";
constexpr size_t kMostSuggestions = 20;  // Each is a search through all known names.

std::string ListMissing(const std::map<std::string, std::string>& missing,
                        const std::vector<std::string_view>& known) {
  std::vector<std::string> items;
  items.reserve(missing.size());
  for (const auto& [name, node] : missing) {
    items.push_back(Str(Quoted(name), " in node ", Quoted(node),
                        items.size() < kMostSuggestions ? Suggestion(name, known) : ""));
  }
  return Join(items);
}

}  // namespace

bool IsCustomNode(std::string_view op) { return op == "Custom" || op == "_npi_Custom"; }

void ResolveCustomNode(NodeAttrs& attrs, const Snapshot& registry, int64_t version) {
  const auto found = attrs.dict.find(kOpType);
  Require(found != attrs.dict.end(), "it has no attribute 'op_type'");
  const std::string& type = found->second;
  if (type == kProposal && registry.Find(kCustomOpTypes, type) == nullptr) {
    attrs.op = registry.GetOp("_contrib_Proposal");
    UpgradePythonProposal(attrs.dict, version);
  } else {
    attrs.op = registry.GetOp(registry.Get(kCustomOpTypes, type));
  }
  attrs.dict.erase(found);
}

void MissingOperators::CheckOperator(std::string_view op, std::string_view node) {
  if (registry_.FindOp(op) == nullptr) operators_.emplace(op, node);
}

void MissingOperators::CheckCustomNode(const AttrDict& dict, std::string_view node) {
  const auto type = dict.find(kOpType);
  if (type == dict.end() || type->second == kProposal) return;
  if (registry_.Find(kCustomOpTypes, type->second) == nullptr)
    op_types_.emplace(type->second, node);
}

void MissingOperators::RequireNone() const {
  std::vector<std::string> complaints;
  if (const size_t count = operators_.size(); count > 0) {
    complaints.push_back(Str(count == 1 ? "an operator is" : Str(count, " operators are"),
                             " not registered: ", ListMissing(operators_, registry_.ListNames())));
  }
  if (!op_types_.empty()) {
    complaints.push_back(
        Str("Custom nodes need a plug-in (see OPREG_PLUGINS) that supplies the op_type ",
            ListMissing(op_types_, registry_.ListNames(kCustomOpTypes))));
  }
  Require(complaints.empty(), Join(complaints, "; "));
}

}  // namespace opreg
