#include "frontend/symbol.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/hash_map.h"
#include "base/text.h"
#include "frontend/operators.h"
#include "frontend/symbol_graph.h"
#include "graph/attr_text.h"

namespace opreg::frontend {
namespace {

using Facts = SymbolNode::Facts;
using Subgraphs = std::vector<std::shared_ptr<const Graph>>;

Facts ParseFacts(std::string name, Spelling spelling, Subgraphs subgraphs) {
  const Snapshot registry = RegisterFrontEnd();
  Facts facts = {std::move(name), std::move(spelling)};
  WithContext([&] { return Str("operator ", facts.spelling.op); },
              [&] {
                facts.parsed = ParseNode({registry.GetOp(facts.spelling.op),
                                          facts.name,
                                          facts.spelling.dict,
                                          {},
                                          std::move(subgraphs)},
                                         registry);
                facts.num_outputs = registry.NumOutputs(*facts.parsed);
                facts.num_visible_outputs = CountVisibleOutputs(*facts.parsed, registry);
                Require(facts.num_outputs <= kMaxArity, "it has ", facts.num_outputs,
                        " outputs; the limit is ", kMaxArity);
              });
  return facts;
}

Facts Renamed(Facts facts, std::string_view name) {
  facts.name = name;
  if (!facts.parsed) return facts;
  const auto parsed = std::make_shared<NodeAttrs>(*facts.parsed);
  parsed->name = name;
  facts.parsed = parsed;
  return facts;
}

Entry MakeVariable(std::string name, AttrDict dict = {}) {
  return {SymbolNode::Make({std::move(name), {"null", std::move(dict)}})};
}

Entry OnlyOutput(const Symbol& argument) {
  Require(argument.outputs.size() == 1, "an argument must have one output, but has ",
          argument.outputs.size());
  return argument.outputs[0];
}

// The argument for each of `names`, or an entry without a node.
std::vector<Entry> MatchArguments(const Names& names, std::span<const Symbol> arguments,
                                  std::span<const std::string> keys) {
  std::vector<Entry> matched(names.size());
  if (keys.empty()) {
    Require(arguments.size() <= names.size(), "it has ", names.size(), " inputs, but is given ",
            arguments.size());
    std::ranges::transform(arguments, matched.begin(), OnlyOutput);
    return matched;
  }
  std::multimap<std::string_view, size_t> places;
  for (size_t i = 0; i < names.size(); ++i) places.emplace(names[i], i);
  for (size_t i = 0; i < keys.size(); ++i) {
    const auto [first, last] = places.equal_range(keys[i]);
    if (first == last) {
      Fail("it has no input ", Quoted(keys[i]), "; its inputs are: ", FirstFew(names));
    }
    for (auto place = first; place != last; ++place)
      matched[place->second] = OnlyOutput(arguments[i]);
  }
  return matched;
}

// It inherits the attributes of its node, such as __lr_mult__.
Entry MakeMissingInput(const Facts& node, const std::string& input) {
  // How Module initialises those whose names do not tell.
  static constexpr std::string_view kInitializers[][3] = {
      {"BatchNorm", "moving_mean", R"(["zero", {}])"},
      {"BatchNorm", "moving_var", R"(["one", {}])"},
      {"LeakyReLU", "gamma", R"(["Constant", {"value": 0.25}])"},
      {"UpSampling", "weight", R"(["bilinear", {}])"}};
  AttrDict dict = node.spelling.dict;
  for (const auto& [op, name, initializer] : kInitializers) {
    if (op == node.spelling.op && name == input) dict.emplace("__init__", initializer);
  }
  return MakeVariable(node.name.empty() ? input : Str(node.name, "_", input), std::move(dict));
}

Symbol ComposeAtomic(Facts facts, std::span<const Symbol> arguments,
                     std::span<const std::string> keys, bool numpy_shapes) {
  if (const size_t count = CountSubgraphs(facts.spelling.op); count > 0) {
    Require(keys.empty() && arguments.size() >= count, "it needs ", count,
            " subgraphs and then its inputs, all by position");
    Subgraphs subgraphs;
    for (const Symbol& subgraph : arguments.first(count)) {
      subgraphs.push_back(std::make_shared<Graph>(SymbolGraph(subgraph, numpy_shapes).graph));
    }
    facts = ParseFacts(facts.name, facts.spelling, std::move(subgraphs));
    arguments = arguments.subspan(count);
  }
  const Snapshot registry = RegisterFrontEnd();
  const uint32_t count = registry.NumInputs(*facts.parsed);
  Require(count == kVarg || count <= kMaxArity, "it has ", count, " inputs; the limit is ",
          kMaxArity);
  Names names(count == kVarg ? arguments.size() : count);
  for (int i = 0; i < std::ssize(names); ++i) names[i] = InputName(registry, *facts.parsed, i);
  std::vector<Entry> inputs = MatchArguments(names, arguments, keys);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].node) inputs[i] = MakeMissingInput(facts, names[i]);
  }
  return Symbol::Of(SymbolNode::Make(std::move(facts), std::move(inputs)));
}

// Copies the operators of `symbol`. For each input of one, `edit` gets the original, its copy and
// the original reader, and returns the input of the copy. The outputs have no reader.
using Edit = FunctionRef<Entry(const Entry& original, const Entry& copy, const SymbolNode* reader)>;
Symbol Rebuild(const Symbol& symbol, Edit edit) {
  HashMap<const SymbolNode*, std::shared_ptr<SymbolNode>> copies;
  const auto edited = [&](std::vector<Entry> entries, const SymbolNode* reader) {
    for (Entry& entry : entries)
      entry = edit(entry, {copies[entry.node.get()], entry.index}, reader);
    return entries;
  };
  for (const std::shared_ptr<SymbolNode>& node : symbol.ListNodes()) {
    std::shared_ptr<SymbolNode> copy =
        SymbolNode::Make(*node->facts(), edited(node->inputs(), node.get()));
    copies[node.get()] = std::move(copy);
  }
  return {edited(symbol.outputs, nullptr)};
}

Symbol ReplaceVariables(const Symbol& symbol, std::span<const Symbol> arguments,
                        std::span<const std::string> keys) {
  std::vector<std::shared_ptr<SymbolNode>> variables = symbol.ListNodes();
  std::erase_if(variables, [](const auto& node) { return !node->facts()->is_variable(); });
  Names names;
  for (const auto& variable : variables) names.push_back(variable->facts()->name);
  const std::vector<Entry> matched = MatchArguments(names, arguments, keys);
  HashMap<const SymbolNode*, Entry> replacements;
  for (size_t i = 0; i < variables.size(); ++i) {
    replacements[variables[i].get()] = matched[i].node ? matched[i] : Entry{variables[i]};
  }
  return Rebuild(symbol,
                 [&](const Entry& original, const Entry& copy, const SymbolNode* /*reader*/) {
                   const auto found = replacements.find(original.node.get());
                   return found != replacements.end() ? found->second : copy;
                 });
}

}  // namespace

SymbolNode::SymbolNode(Facts facts, std::vector<Entry> inputs)
    : inputs_(std::move(inputs)), facts_(std::make_shared<Facts>(std::move(facts))) {}

std::shared_ptr<SymbolNode> SymbolNode::Make(Facts facts, std::vector<Entry> inputs) {
  return {new SymbolNode(std::move(facts), std::move(inputs)), Delete};
}

// The inputs that die with a node wait in a list, since a long chain would overflow the stack.
void SymbolNode::Delete(SymbolNode* node) noexcept {
  static constinit thread_local SymbolNode* waiting = nullptr;
  static constinit thread_local bool is_deleting = false;
  node->next_to_delete_ = std::exchange(waiting, node);
  if (std::exchange(is_deleting, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_delete_);
  is_deleting = false;
}

void SymbolNode::SetAttr(std::string_view key, std::string_view value) {
  const std::lock_guard lock(changing_);
  Facts changed = *facts();
  if (key == "name") {
    changed = Renamed(std::move(changed), value);
  } else {
    changed.spelling.dict[std::string(key)] = value;
  }
  if (key != "name" && changed.parsed && !IsHiddenKey(key)) {
    const Snapshot registry = RegisterFrontEnd();
    Facts parsed = ParseFacts(changed.name, changed.spelling, changed.parsed->subgraphs);
    Require(parsed.num_outputs == changed.num_outputs &&
                registry.NumInputs(*parsed.parsed) == registry.NumInputs(*changed.parsed),
            "attribute ", Quoted(key), " would change the inputs or the outputs of its node");
    changed = std::move(parsed);
  }
  facts_.Store(std::make_shared<Facts>(std::move(changed)));
}

Symbol Symbol::Variable(std::string name) { return {{MakeVariable(std::move(name))}}; }

Symbol Symbol::Atomic(const Op* op, AttrDict dict) {
  Spelling spelling = {op->name, std::move(dict)};
  return Of(SymbolNode::Make(CountSubgraphs(op->name) > 0
                                 ? Facts{"", std::move(spelling)}
                                 : ParseFacts("", std::move(spelling), {})));
}

Symbol Symbol::Of(const std::shared_ptr<SymbolNode>& node) {
  Symbol symbol;
  for (uint32_t i = 0, count = node->facts()->num_visible_outputs; i < count; ++i) {
    symbol.outputs.push_back({node, i});
  }
  return symbol;
}

Symbol Symbol::Compose(std::string_view name, std::span<const Symbol> arguments,
                       std::span<const std::string> keys, bool numpy_shapes) const {
  const SymbolNode* only = FindOnlyNode();
  if (only != nullptr && only->inputs().empty()) {
    const Facts facts = name.empty() ? *only->facts() : Renamed(*only->facts(), name);
    Require(!facts.is_variable(), "a variable cannot be composed");
    if (facts.parsed && facts.parsed->op == nullptr) Fail("its operator is not supported");
    return WithContext(
        [&] { return Str("node ", Quoted(facts.name), " (", facts.spelling.op, ")"); },
        [&] { return ComposeAtomic(facts, arguments, keys, numpy_shapes); });
  }
  Symbol composed = ReplaceVariables(*this, arguments, keys);
  if (!name.empty() && !outputs.empty() && !outputs[0].node->facts()->is_variable()) {
    composed.outputs[0].node->SetAttr("name", name);
  }
  return composed;
}

std::vector<std::shared_ptr<SymbolNode>> Symbol::ListNodes() const {
  struct Visit {
    const std::shared_ptr<SymbolNode>* node;  // Null at the root.
    std::span<const Entry> rest;
  };
  std::vector<std::shared_ptr<SymbolNode>> order;
  HashSet<const SymbolNode*> seen;
  for (std::vector<Visit> stack = {{nullptr, outputs}}; !stack.empty();) {
    Visit& top = stack.back();
    if (top.rest.empty()) {
      if (top.node != nullptr) order.push_back(*top.node);
      stack.pop_back();
      continue;
    }
    const std::shared_ptr<SymbolNode>& next = top.rest.front().node;
    top.rest = top.rest.subspan(1);
    if (seen.insert(next.get()).second) stack.push_back({&next, next->inputs()});
  }
  return order;
}

Names Symbol::ListOutputs() const {
  Names names;
  for (const Entry& output : outputs) names.push_back(NameOf(output));
  return names;
}

SymbolNode* Symbol::FindOnlyNode() const {
  const auto differs = [&](const Entry& output) { return output.node != outputs[0].node; };
  return outputs.empty() || std::ranges::any_of(outputs, differs) ? nullptr : outputs[0].node.get();
}

SymbolNode& Symbol::GetOnlyNode() const {
  SymbolNode* only = FindOnlyNode();
  Require(only != nullptr, "the symbol must be one node, but is a group");
  return *only;
}

Symbol Symbol::DeepCopy() const {
  return Rebuild(*this, [](const Entry& /*original*/, const Entry& copy,
                           const SymbolNode* /*reader*/) { return copy; });
}

Symbol Symbol::Internals() const {
  Symbol internals;
  for (const std::shared_ptr<SymbolNode>& node : ListNodes()) {
    std::ranges::move(Of(node).outputs, std::back_inserter(internals.outputs));
  }
  return internals;
}

Symbol Symbol::Children() const {
  Symbol children;
  HashSet<const SymbolNode*> seen;
  for (const Entry& output : outputs) {
    if (!seen.insert(output.node.get()).second) continue;
    std::ranges::copy(output.node->inputs(), std::back_inserter(children.outputs));
  }
  return children;
}

Symbol Symbol::WithoutAmpCasts() const {
  return Rebuild(*this, [](const Entry& /*original*/, const Entry& copy,
                           const SymbolNode* /*reader*/) {
    const std::string op = copy.node->facts()->spelling.op;
    return op == "amp_cast" || op == "amp_multicast" ? copy.node->inputs().at(copy.index) : copy;
  });
}

Symbol Symbol::CutSubgraph(std::vector<Entry>& cut) const {
  // The front end marks each node that it makes while it traces a body.
  const auto mark_of = [](const SymbolNode& node) -> std::optional<std::string> {
    const std::shared_ptr<const Facts> facts = node.facts();
    const auto mark = facts->spelling.dict.find("__subgraph_name__");
    return mark != facts->spelling.dict.end() ? std::optional(mark->second) : std::nullopt;
  };
  const std::optional<std::string> mark =
      outputs.empty() ? std::nullopt : mark_of(*outputs[0].node);
  if (!mark) return *this;
  HashMap<std::pair<const SymbolNode*, uint32_t>, Entry> variables;
  return Rebuild(*this, [&](const Entry& original, const Entry& copy, const SymbolNode* reader) {
    if (reader == nullptr || mark_of(*reader) != mark || mark_of(*original.node) == mark) {
      return original.node->facts()->is_variable() ? original : copy;
    }
    cut.push_back(original);
    Entry& variable = variables[{original.node.get(), original.index}];
    if (!variable.node) variable = MakeVariable(NameOf(original));
    return variable;
  });
}

std::string NameOf(const Entry& entry) {
  const std::shared_ptr<const Facts> facts = entry.node->facts();
  if (!facts->parsed) return facts->name;
  const Node node = {facts->parsed, {}, std::vector<ValueId>(facts->num_outputs)};
  const std::string suffix = OutputNames(RegisterFrontEnd(), node).at(entry.index);
  return facts->name.empty() ? suffix : Str(facts->name, "_", suffix);
}

}  // namespace opreg::frontend
