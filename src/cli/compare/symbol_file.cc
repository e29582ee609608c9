#include "cli/compare/symbol_file.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "base/text.h"
#include "format/json.h"
#include "format/model_files.h"

namespace opreg::cli {
namespace {

std::vector<SymbolFile::Entry> ReadEntries(const Json* list) {
  std::vector<SymbolFile::Entry> entries;
  if (list == nullptr) return entries;
  for (const Json& entry : list->items) {
    entries.push_back({entry.items.at(0).integer, entry.items.at(1).integer});
  }
  return entries;
}

bool HasFlag(const Json& node, std::string_view key) {
  const Json* attrs = node.Find("attrs");
  const Json* flag = attrs != nullptr ? attrs->Find(key) : nullptr;
  return flag != nullptr && (flag->text == "1" || absl::EqualsIgnoreCase(flag->text, "true"));
}

SymbolFile::Layer ReadLayer(const Json& node) {
  SymbolFile::Layer layer{node.Get("name").text, node.Get("op").text,
                          ReadEntries(node.Find("inputs"))};
  if (const Json* subgraphs = node.Find("subgraphs"); subgraphs && !subgraphs->items.empty()) {
    for (const Json& inner : subgraphs->items[0].Get("nodes").items) {
      const std::string& op = inner.Get("op").text;
      layer.fused_ops += op != "null" && op != "BatchNorm" ? 1 : 0;
    }
  }
  layer.has_range = (HasFlag(node, "quantized") && !HasFlag(node, "enable_float_output")) ||
                    layer.op == "_contrib_quantized_pooling";
  return layer;
}

}  // namespace

SymbolFile::SymbolFile(const std::string& path) {
  const std::string file = ReadFile(path);
  text_ = DelimitJsonObject(file.c_str());
  const Json root = ParseJson(text_);
  heads_ = ReadEntries(root.Find("heads"));
  for (const Json& node : root.Get("nodes").items) {
    const Layer& layer = nodes_.emplace_back(ReadLayer(node));
    if (!layer.is_variable()) operators_[layer.name].push_back(std::ssize(nodes_) - 1);
  }
}

std::optional<int64_t> SymbolFile::FindOperator(const std::string& name) const {
  const auto found = operators_.find(name);
  if (found == operators_.end() || found->second.size() > 1) return std::nullopt;
  return found->second[0];
}

bool SymbolFile::is_quantized() const {
  return std::ranges::any_of(nodes_, [](const Layer& layer) {
    return absl::StrContains(layer.op, "_quantize") || absl::StrContains(layer.op, "intgemm");
  });
}

std::vector<bool> SymbolFile::MarkAncestors(const std::vector<Entry>& entries) const {
  std::vector<bool> marks(nodes_.size());
  for (std::vector<Entry> open = entries; !open.empty();) {
    const int64_t node = open.back().node;
    open.pop_back();
    if (marks.at(node)) continue;
    marks[node] = true;
    open.insert(open.end(), nodes_[node].inputs.begin(), nodes_[node].inputs.end());
  }
  return marks;
}

std::string SymbolFile::WithHeads(const std::vector<Entry>& heads) const {
  if (heads == heads_) return text_;
  Names entries;
  for (const Entry& head : heads) entries.push_back(Str("[", head.node, ", ", head.output, ", 0]"));
  // Of two members with one key, both readers keep the last.
  return Str(text_.substr(0, text_.size() - 1), ", \"heads\": [", Join(entries), "]}");
}

std::map<int64_t, int64_t> SymbolFile::MatchNodes(const SymbolFile& other) const {
  std::map<int64_t, int64_t> matches;
  for (int64_t node = 0; node < std::ssize(nodes_); ++node) {
    if (nodes_[node].is_variable()) continue;
    const std::string& name = nodes_[node].name;
    const std::optional<int64_t> namesake = text_ == other.text_ ? node
                                            : FindOperator(name) ? other.FindOperator(name)
                                                                 : std::nullopt;
    if (namesake) matches[node] = *namesake;
  }
  matches.merge(MatchQuantizedNodes(other));
  for (const auto& [theirs, ours] : other.MatchQuantizedNodes(*this)) matches.emplace(ours, theirs);
  return matches;
}

// "quantized_NAME" stands for NAME, its batch norm, and what else its subgraph has.
std::map<int64_t, int64_t> SymbolFile::MatchQuantizedNodes(const SymbolFile& plain) const {
  constexpr std::string_view kPrefix = "quantized_";
  std::map<int64_t, std::vector<int64_t>> readers;
  for (int64_t node = 0; node < std::ssize(plain.nodes_); ++node) {
    for (const Entry& input : plain.nodes_[node].inputs) readers[input.node].push_back(node);
  }
  std::map<int64_t, int64_t> matches;
  for (int64_t node = 0; node < std::ssize(nodes_); ++node) {
    const Layer& layer = nodes_[node];
    if (!layer.has_range || !layer.name.starts_with(kPrefix)) continue;
    const std::optional<int64_t> first = plain.FindOperator(layer.name.substr(kPrefix.size()));
    if (!first) continue;
    int64_t last = *first;
    const auto step = [&] {
      if (readers[last].size() != 1) return false;
      last = readers[last][0];
      return true;
    };
    const bool is_normalized = layer.fused_ops > 0 && !readers[last].empty() &&
                               plain.nodes_[readers[last][0]].op == "BatchNorm";
    int64_t steps = std::max<int64_t>(layer.fused_ops - 1, 0) + (is_normalized ? 1 : 0);
    while (steps > 0 && step()) --steps;
    if (steps == 0) matches[node] = last;
  }
  return matches;
}

}  // namespace opreg::cli
