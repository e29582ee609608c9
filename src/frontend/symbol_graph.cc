#include "frontend/symbol_graph.h"

#include <algorithm>
#include <map>

#include "base/hash_map.h"
#include "base/text.h"
#include "format/operator_lookup.h"
#include "format/symbol_writer.h"
#include "format/upgrade.h"
#include "frontend/operators.h"

namespace opreg::frontend {
namespace {

// Old files spell hints such as lr_mult without underscores.
void KeepTrainingHints(const AttrDict& from, AttrDict& to) {
  for (const auto& [key, text] : from) {
    if (!IsTrainingHintName(key)) continue;
    to[Str("__", key, "__")] = text;
    to.erase(key);
  }
}

SymbolNode::Facts FactsOfVariable(const Value& variable, const Spelling& spelling,
                                  bool needs_numpy_shape) {
  SymbolNode::Facts facts = {variable.name, spelling};
  KeepTrainingHints(spelling.dict, facts.spelling.dict);
  if (needs_numpy_shape && variable.shape.has_rank()) {
    facts.spelling.dict["__shape__"] =
        Str(std::vector(variable.shape.begin(), variable.shape.end()));
  } else if (needs_numpy_shape) {
    facts.spelling.dict.erase("__shape__");
  }
  return facts;
}

// `spelling` is null for a node that comes from inlining.
SymbolNode::Facts FactsOfNode(const Node& node, const Spelling* spelling,
                              const Snapshot& registry) {
  const NodeAttrs& attrs = *node.attrs;
  const auto count = static_cast<uint32_t>(node.outputs.size());
  SymbolNode::Facts facts = {attrs.name, {}, node.attrs, count, count};
  if (attrs.op == nullptr) {
    facts.spelling = {std::any_cast<const UnsupportedNode&>(attrs.parsed).op, attrs.dict};
  } else {
    facts.spelling = {attrs.op->name, attrs.dict};  // As the reader has upgraded it.
    facts.num_visible_outputs = CountVisibleOutputs(attrs, registry);
  }
  if (spelling == nullptr) return facts;
  if (IsCustomNode(spelling->op)) facts.spelling = *spelling;
  KeepTrainingHints(spelling->dict, facts.spelling.dict);
  return facts;
}

}  // namespace

SymbolGraph::SymbolGraph(const Symbol& symbol, bool numpy_shapes) {
  const Snapshot registry = RegisterFrontEnd();
  graph.numpy_shapes = numpy_shapes;
  HashMap<const SymbolNode*, ValueId> first_outputs;
  HashSet<ValueId> mutated;
  const auto ids_of = [&](const std::vector<Entry>& entries) {
    std::vector<ValueId> ids;
    ids.reserve(entries.size());
    for (const auto& [node, index] : entries) ids.push_back(first_outputs[node.get()] + index);
    return ids;
  };
  for (const std::shared_ptr<SymbolNode>& source : symbol.ListNodes()) {
    const std::shared_ptr<const SymbolNode::Facts> facts = source->facts();
    const auto first = static_cast<ValueId>(graph.values.size());
    Require(first + facts->num_outputs <= kMaxValues,
            "the symbol has more values than the limit of ", kMaxValues);
    first_outputs[source.get()] = first;
    spellings[first] = facts->spelling;
    if (facts->is_variable()) {
      graph.variables.push_back(graph.Add(WithContext(
          [&] { return Str("variable ", Quoted(facts->name)); },
          [&] { return ReadVariable(facts->name, facts->spelling.dict, numpy_shapes); })));
      continue;
    }
    Node node = {facts->parsed, ids_of(source->inputs()), {}};
    const bool is_supported = node.attrs && node.attrs->op != nullptr;
    const uint32_t needed = is_supported ? registry.NumInputs(*node.attrs) : kVarg;
    Require(node.attrs && (needed == kVarg || needed == node.inputs.size()), "operator ",
            facts->spelling.op, " has not been composed with its inputs");
    for (uint32_t i = 0; i < facts->num_outputs; ++i) node.outputs.push_back(graph.Add({}));
    for (const int index : Indices(registry, kMutateInputs, *node.attrs)) {
      mutated.insert(node.inputs.at(index));
    }
    graph.nodes.push_back(std::move(node));
  }
  graph.outputs = ids_of(symbol.outputs);
  for (const ValueId id : graph.variables) is_auxiliary.push_back(mutated.contains(id));
}

std::vector<size_t> SymbolGraph::List(Kind kind) const {
  std::vector<size_t> indices;
  for (size_t i = 0; i < is_auxiliary.size(); ++i) {
    if (kind == kAll || is_auxiliary[i] == (kind == kAuxiliaryStates)) indices.push_back(i);
  }
  return indices;
}

void SymbolGraph::Declare(const std::vector<Value>& known) {
  const auto declare = [&](size_t index, const Value& value) {
    if (value.shape.has_rank()) variable(index).shape = value.shape;
    if (value.dtype != DType::kUnknown) variable(index).dtype = value.dtype;
  };
  const std::vector<size_t> arguments = List(kArguments);
  std::multimap<std::string_view, size_t> places;
  for (const size_t index : List(kAll)) places.emplace(variable(index).name, index);
  for (size_t i = 0; i < known.size(); ++i) {
    const std::string& name = known[i].name;
    if (name.empty()) {
      Require(i < arguments.size(), "the symbol has ", arguments.size(),
              " arguments, but is given ", known.size());
      declare(arguments[i], known[i]);
      continue;
    }
    const auto [first, last] = places.equal_range(name);
    if (first == last) Fail("the symbol has no argument ", Quoted(name), SuggestKey(name, places));
    for (auto place = first; place != last; ++place) declare(place->second, known[i]);
  }
}

Symbol SymbolFromJson(std::string_view json, bool numpy_shapes) {
  const Snapshot registry = RegisterFrontEnd();
  Spellings spellings;
  const Graph graph = ReadSymbolLeniently(json, registry, &spellings);
  std::vector<Entry> entries(graph.values.size());
  const auto entries_of = [&](const std::vector<ValueId>& ids) {
    std::vector<Entry> listed;
    listed.reserve(ids.size());
    for (const ValueId id : ids) listed.push_back(entries[id]);
    return listed;
  };
  for (const ValueId id : graph.variables) {
    // Old files leave some variables out.
    const Spelling& spelling = spellings.emplace(id, Spelling{"null", {}}).first->second;
    entries[id] = {SymbolNode::Make(
        FactsOfVariable(graph.values[id], spelling, numpy_shapes && !graph.numpy_shapes))};
  }
  for (const Node& node : graph.nodes) {
    const auto spelt = spellings.find(node.outputs.at(0));
    const std::shared_ptr<SymbolNode> made = SymbolNode::Make(
        FactsOfNode(node, spelt != spellings.end() ? &spelt->second : nullptr, registry),
        entries_of(node.inputs));
    for (uint32_t i = 0; i < node.outputs.size(); ++i) entries[node.outputs[i]] = {made, i};
  }
  return {entries_of(graph.outputs)};
}

std::string ToJson(const Symbol& symbol, bool numpy_shapes) {
  const SymbolGraph flat(symbol, numpy_shapes);
  return WriteSymbol(flat.graph, flat.spellings);
}

std::string Print(const Symbol& symbol) {
  std::string text = Str("Symbol Outputs: ", Join(symbol.ListOutputs()), "\n");
  for (const std::shared_ptr<SymbolNode>& node : symbol.ListNodes()) {
    const std::shared_ptr<const SymbolNode::Facts> facts = node->facts();
    if (facts->is_variable()) {
      text += Str("Variable:", facts->name, "\n");
      continue;
    }
    text += Str("Op:", facts->spelling.op, ", Name=", facts->name, "\n");
    for (const Entry& input : node->inputs()) text += Str("\t", NameOf(input), "\n");
    for (const auto& [key, value] : facts->spelling.dict) text += Str("\t", key, "=", value, "\n");
  }
  return text;
}

}  // namespace opreg::frontend
