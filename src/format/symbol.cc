#include "format/symbol.h"

#include <algorithm>

#include "base/hash_map.h"
#include "base/text.h"
#include "format/inlining.h"
#include "format/json.h"
#include "format/operator_lookup.h"
#include "format/symbol_schema.h"
#include "format/upgrade.h"
#include "graph/attr_text.h"
#include "opreg/function_ref.h"
#include "opreg/op_attrs.h"

namespace opreg {
namespace {

// What a file says about itself, which its subgraphs inherit.
struct Dialect {
  int64_t version = kVersionOfUnmarkedFiles;
  bool numpy_shapes = false;
  int depth = 0;  // A subgraph's variables are told apart by position, and may share a name.
};

Dialect ReadDialect(const Json& root) {
  const auto number = [&](std::string_view key, int64_t fallback) {
    const Json* attrs = root.Find("attrs");
    const Json* typed = attrs == nullptr ? nullptr : attrs->Find(key);
    if (typed == nullptr) return fallback;
    Require(typed->AsArray(key).size() == 2, key, " must be a pair of a type and a value");
    return typed->items[1].AsInteger(key);
  };
  return {number("mxnet_version", kVersionOfUnmarkedFiles), number("is_np_shape", 0) != 0};
}

AttrDict ReadDict(const Json& node) {
  AttrDict dict;
  const auto add = [&](const Json* object) {
    if (object == nullptr) return;
    for (const Json& item : object->AsObject(object->key)) {
      // Tools that edit a file sometimes write a number or a boolean without quotes.
      const bool is_scalar = item.kind != Json::kNull && item.kind < Json::kArray;
      dict[item.key] = is_scalar ? item.text : item.AsString(Str("attribute ", Quoted(item.key)));
    }
  };
  add(node.Find("param"));
  add(std::max(node.Find("attr"), node.Find("attrs"),
               std::less<>()));  // The later one in the file.
  return dict;
}

// Of a graph and of all its subgraphs.
void CheckOperators(const Graph& graph, MissingOperators& missing) {
  for (const Node& node : graph.nodes) {
    const auto* refusal = std::any_cast<UnsupportedNode>(&node.attrs->parsed);
    if (refusal == nullptr) continue;
    if (IsCustomNode(refusal->op)) {
      missing.CheckCustomNode(node.attrs->dict, node.attrs->name);
    } else {
      missing.CheckOperator(refusal->op, node.attrs->name);
    }
    for (const auto& subgraph : node.attrs->subgraphs) CheckOperators(*subgraph, missing);
  }
}

// Throws for the innermost of the first node that its operator refuses.
void RequireAccepted(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto* refusal = std::any_cast<UnsupportedNode>(&node.attrs->parsed);
    if (refusal == nullptr) continue;
    WithContext([&] { return Str("node ", Quoted(node.attrs->name), " (", refusal->op, ")"); },
                [&] {
                  for (const auto& subgraph : node.attrs->subgraphs) RequireAccepted(*subgraph);
                  Fail(refusal->reason);
                });
  }
}

// Reads one graph. Only subgraphs recurse, to a bounded depth.
class GraphReader {
 public:
  // `root` is from `text`. `listed_nodes` counts those of all graphs of the file.
  GraphReader(std::string_view text, const Json& root, const Dialect& dialect,
              const Snapshot& registry, int64_t& listed_nodes)
      : text_(text),
        root_(root),
        dialect_(dialect),
        registry_(registry),
        nodes_(root.Get("nodes").AsArray("\"nodes\"")),
        listed_nodes_(listed_nodes) {
    listed_nodes_ += std::ssize(nodes_);
    Require(listed_nodes_ <= kMaxNodes,
            "with its subgraphs, there are more nodes than the limit of ", kMaxNodes);
    results_.resize(nodes_.size());
    graph_.numpy_shapes = dialect.numpy_shapes;
  }

  Graph Read(Spellings* spellings = nullptr) && {
    const std::vector<Entry> heads = ReadEntries(root_.Get("heads"));
    Require(!heads.empty(), "\"heads\" is empty, so the graph has no output");
    const std::vector<Pending> order = SortFrom(heads);
    for (const Pending& node : order) {
      InNode(node.id, [&] {
        const Json json = Expand(nodes_[node.id], kNodeSchema, "a node");
        AddNode(node, json);
        if (spellings == nullptr) return;
        spellings->emplace(results_[node.id].first, Spelling{json.Get("op").text, ReadDict(json)});
      });
    }
    for (const Entry& head : heads) graph_.outputs.push_back(Resolve(head));
    InlineCachedOps(graph_);
    return std::move(graph_);
  }

 private:
  struct Entry {
    int64_t node;
    int64_t output;
  };
  // A node of the file, and how many of its inputs the sort has visited.
  struct Pending {
    int64_t id;
    std::vector<Entry> inputs;
    size_t visited = 0;
  };
  // The values of the graph that a node of the file became.
  struct Result {
    enum { kUnseen, kOpen, kSorted } state = kUnseen;
    ValueId first = 0;
    int64_t count = 0;
    int64_t last_used = 0;  // The highest of its outputs that something reads.
  };

  // Parses an object that was left empty.
  Json Expand(const Json& object, const JsonSchema& schema, std::string_view what) const {
    object.AsObject(what);
    return ParseJson(text_, schema, object.integer);
  }

  Entry ReadEntry(const Json& item) const {
    const std::vector<Json>& parts = item.AsArray("it");
    Require(parts.size() == 2 || parts.size() == 3,
            "it must be [node, output] or [node, output, version]");
    const Entry entry{parts[0].AsInteger("a node id"), parts[1].AsInteger("an output index")};
    Require(entry.node >= 0 && entry.node < std::ssize(nodes_), "it refers to node ", entry.node,
            ", but there are ", nodes_.size(), " nodes");
    return entry;
  }

  std::vector<Entry> ReadEntries(const Json& list) const {
    const std::string name = Str("\"", list.key, "\"");
    std::vector<Entry> entries;
    for (const Json& item : list.AsArray(name)) {
      entries.push_back(WithContext([&] { return Str("entry ", entries.size(), " of ", name); },
                                    [&] { return ReadEntry(item); }));
    }
    return entries;
  }

  std::string DescribeNode(int64_t id) const {
    const Json json =
        nodes_[id].kind == Json::kObject ? Expand(nodes_[id], kNodeSchema, "") : Json();
    const Json* name = json.Find("name");
    const Json* op = json.Find("op");
    if (name == nullptr || op == nullptr) return Str("node ", id);
    if (op->text == "null") return Str("variable ", Quoted(name->text));
    return Str("node ", Quoted(name->text), " (", op->text.substr(0, 100), ")");
  }

  // Runs `body`, and names the node in its errors.
  void InNode(int64_t id, FunctionRef<void()> body) const {
    WithContext([&] { return DescribeNode(id); }, body);
  }

  // Depth-first post-order, inputs from left to right.
  std::vector<Pending> SortFrom(const std::vector<Entry>& heads) {
    std::vector<Pending> order;
    std::vector<Pending> stack = {{-1, heads}};
    while (stack.size() > 1 || stack.back().visited < heads.size()) {
      Pending& top = stack.back();
      if (top.visited == top.inputs.size()) {
        results_[top.id].state = Result::kSorted;
        order.push_back(std::move(top));
        stack.pop_back();
        continue;
      }
      const Entry entry = top.inputs[top.visited++];
      const int64_t id = entry.node;
      results_[id].last_used = std::max(results_[id].last_used, entry.output);
      if (results_[id].state == Result::kSorted) continue;
      InNode(id, [&] {
        Require(results_[id].state == Result::kUnseen, "it depends on its own output");
        results_[id].state = Result::kOpen;
        const Json links = Expand(nodes_[id], kNodeLinksSchema, "a node");
        links.Get("op").AsString("\"op\"");
        stack.push_back({id, ReadEntries(links.Get("inputs"))});
      });
    }
    return order;
  }

  ValueId Resolve(const Entry& entry) const {
    const Result& source = results_[entry.node];
    if (entry.output < 0 || entry.output >= source.count) {
      Fail("output ", entry.output, " of ", DescribeNode(entry.node), " is used, but it has only ",
           source.count);
    }
    return static_cast<ValueId>(source.first + entry.output);
  }

  // Variables of one name are one, since they are filled by that name.
  ValueId AddVariable(Value variable) {
    const auto next = static_cast<ValueId>(graph_.values.size());
    const ValueId id =
        dialect_.depth > 0 ? next : variables_.emplace(variable.name, next).first->second;
    if (id == next) return graph_.variables.emplace_back(graph_.Add(std::move(variable)));
    Value& first = graph_.values[id];
    if (first.dtype == DType::kUnknown) first.dtype = variable.dtype;
    if (!first.shape.Merge(variable.shape) ||
        (variable.dtype != DType::kUnknown && variable.dtype != first.dtype)) {
      Fail("it is declared as ", variable.dtype, variable.shape, ", but another of that name as ",
           first.dtype, first.shape);
    }
    return id;
  }

  void AddNode(const Pending& pending, const Json& json) {
    Result& result = results_[pending.id];
    const std::string& name = json.Get("name").AsString("\"name\"");
    if (json.Get("op").text == "null") {
      Require(pending.inputs.empty(), "a variable cannot have inputs");
      result.first = AddVariable(ReadVariable(name, ReadDict(json), dialect_.numpy_shapes));
      result.count = 1;
      return;
    }
    Node node = ReadNode(pending, json, name);
    result.first = static_cast<ValueId>(graph_.values.size());
    // An unsupported node gets as many outputs as are used.
    result.count = node.attrs->op != nullptr ? registry_.NumOutputs(*node.attrs)
                                             : std::min<int64_t>(result.last_used, kMaxArity) + 1;
    Require(result.count <= kMaxArity, "it has ", result.count, " outputs; the limit is ",
            kMaxArity);
    Require(result.first + result.count <= kMaxValues,
            "the graph has more values than the limit of ", kMaxValues);
    for (int64_t i = 0; i < result.count; ++i) node.outputs.push_back(graph_.Add({}));
    graph_.nodes.push_back(std::move(node));
  }

  // All but the outputs.
  Node ReadNode(const Pending& pending, const Json& json, const std::string& name) {
    const std::string& op = json.Get("op").text;
    const auto attrs = std::make_shared<NodeAttrs>();
    attrs->op = registry_.FindOp(op);
    attrs->name = name;
    attrs->dict = ReadDict(json);
    if (const Json* subgraphs = json.Find("subgraphs")) {
      for (const Json& subgraph : subgraphs->AsArray("\"subgraphs\"")) {
        attrs->subgraphs.push_back(
            ReadSubgraph(text_, Expand(subgraph, kGraphSchema, "a subgraph")));
      }
    } else if (IsCachedOp(*attrs) && attrs->dict.contains("subgraph")) {
      const std::string text = attrs->dict.extract("subgraph").mapped();
      attrs->subgraphs.push_back(ReadSubgraph(text, ParseJson(text, kGraphSchema)));
    }
    Node node{attrs, {}, {}};
    for (const Entry& entry : pending.inputs) node.inputs.push_back(Resolve(entry));
    if (attrs->op == nullptr && !IsCustomNode(op)) {
      attrs->parsed = UnsupportedNode{op, ""};
      return node;
    }
    try {
      if (IsCustomNode(op)) ResolveCustomNode(*attrs, registry_, dialect_.version);
      RequireSupportedSubgraphs(*attrs);
      UpgradeAttrs(*attrs, registry_, dialect_.version);
      registry_.ParseAttrs(*attrs);
      CompleteInputs(node);
    } catch (const Error& error) {
      attrs->op = nullptr;
      attrs->parsed = UnsupportedNode{op, error.what()};
    }
    return node;
  }

  std::shared_ptr<Graph> ReadSubgraph(std::string_view text, const Json& root) const {
    Dialect inner = dialect_;
    Require(++inner.depth <= kMaxJsonDepth / 4, "its subgraphs are nested too deeply");
    return std::make_shared<Graph>(GraphReader(text, root, inner, registry_, listed_nodes_).Read());
  }

  // An operator may look into its subgraphs, and expects every node there to have one too.
  static void RequireSupportedSubgraphs(const NodeAttrs& attrs) {
    for (const auto& subgraph : attrs.subgraphs) {
      for (const Node& inner : subgraph->nodes) {
        if (inner.attrs->op != nullptr) continue;
        Fail("its subgraph has the unsupported node ", Quoted(inner.attrs->name));
      }
    }
  }

  // Checks their number, after adding the variables that old files leave out.
  void CompleteInputs(Node& node) {
    const NodeAttrs& attrs = *node.attrs;
    uint32_t expected = registry_.NumInputs(attrs);
    if (expected == kVarg) expected = node.inputs.size();
    Require(expected <= kMaxArity, "it has ", expected, " inputs; the limit is ", kMaxArity);
    const bool has_named_inputs = registry_.NumInputs(attrs.op) != kVarg;
    while (dialect_.version < kFirstVersionWithAllInputs && has_named_inputs &&
           node.inputs.size() < expected) {
      const std::string input = InputName(registry_, attrs, static_cast<int>(node.inputs.size()));
      node.inputs.push_back(
          AddVariable({.name = attrs.name.empty() ? input : Str(attrs.name, "_", input)}));
    }
    Require(node.inputs.size() == expected, "it needs ", expected, " inputs, but has ",
            node.inputs.size());
  }

  const std::string_view text_;
  const Json& root_;
  const Dialect dialect_;
  const Snapshot& registry_;
  const std::vector<Json>& nodes_;  // Not parsed yet: see Expand.
  int64_t& listed_nodes_;
  std::vector<Result> results_;
  HashMap<std::string, ValueId> variables_;
  Graph graph_;
};

constexpr auto kInSymbol = [] { return "symbol JSON"; };

}  // namespace

Value ReadVariable(std::string name, const AttrDict& dict, bool numpy_shapes) {
  Value variable{.name = std::move(name)};
  if (const auto text = dict.find("__shape__"); text != dict.end() && !IsNone(text->second)) {
    std::optional<std::vector<int64_t>> extents = ParseIntegers(text->second);
    if (!extents) Fail("__shape__ is ", Quoted(text->second), ", which is not a tuple of integers");
    for (int64_t& extent : *extents) {
      if (extent == 0 && !numpy_shapes) extent = kUnknownExtent;
    }
    if (!extents->empty() || numpy_shapes) variable.shape = Shape(*extents);
    variable.shape.CheckLimits();
  }
  if (const auto text = dict.find("__dtype__"); text != dict.end()) {
    const std::optional<int64_t> code = ParseInteger(text->second);
    const std::optional<DType> dtype = code ? DTypeFromCode(*code) : DTypeFromName(text->second);
    if (!dtype && code != -1) Fail("__dtype__ is ", Quoted(text->second), ", which is no dtype");
    variable.dtype = dtype.value_or(DType::kUnknown);
  }
  return variable;
}

Graph ReadSymbolLeniently(std::string_view json, const Snapshot& registry, Spellings* spellings) {
  return WithContext(kInSymbol, [&] {
    const std::string_view text = DelimitJsonObject(json.data(), json.size());
    const Json root = ParseJson(text, kGraphSchema);
    int64_t listed_nodes = 0;
    return GraphReader(text, root, ReadDialect(root), registry, listed_nodes).Read(spellings);
  });
}

void RequireSupported(const Graph& graph, const Snapshot& registry) {
  WithContext(kInSymbol, [&] {
    MissingOperators missing(registry);
    CheckOperators(graph, missing);
    missing.RequireNone();
    RequireAccepted(graph);
  });
}

Graph ReadSymbol(std::string_view json, const Snapshot& registry) {
  Graph graph = ReadSymbolLeniently(json, registry);
  RequireSupported(graph, registry);
  return graph;
}

}  // namespace opreg
