#include "format/validate.h"

#include <map>

#include "base/hash_map.h"
#include "base/text.h"
#include "format/inlining.h"

namespace opreg {
namespace {

class Validator {
 public:
  explicit Validator(const Snapshot& registry) : registry_(registry) {}

  Graph Validate(const Graph& given, int depth) {
    Require(depth <= kMaxJsonDepth / 4, "its subgraphs are nested too deeply");
    Require((nodes_ += std::ssize(given.nodes)) <= kMaxNodes && given.values.size() <= kMaxValues,
            "the graph has more than ", kMaxNodes, " nodes or ", kMaxValues, " values");
    Require(!given.outputs.empty(), "the graph has no outputs");
    Graph graph{given.values, {}, given.variables, given.outputs, given.numpy_shapes, {}};
    std::vector<bool> is_defined(given.values.size());
    const auto define = [&](ValueId id) {
      Require(id >= 0 && id < std::ssize(is_defined), "there is no value ", id);
      Require(!is_defined[id], "value ", id, " is defined twice");
      is_defined[id] = true;
    };
    const auto use = [&](ValueId id) {
      Require(id >= 0 && id < std::ssize(is_defined), "there is no value ", id);
      if (is_defined[id]) return;
      Require(graph.values[id].constant != nullptr, "value ", id,
              " is neither a variable, a constant, nor the output of an earlier node");
      Require(depth == 0, "a subgraph cannot have constants: make value ", id, " a variable");
      CheckValue(graph.values[id], id);
      graph.values[id].name.clear();
      define(id);
    };

    HashSet<std::string_view> names;
    for (const ValueId id : given.variables) {
      define(id);
      const std::string& name = given.values[id].name;
      Require(depth > 0 || names.insert(name).second, "variable ", id,
              " needs a name of its own, but has ", Quoted(name));
      CheckValue(given.values[id], id);
    }
    for (Node node : given.nodes) {
      Require(node.attrs && node.attrs->op != nullptr &&
                  registry_.FindOp(node.attrs->op->name) == node.attrs->op,
              "node ", graph.nodes.size(), " has no operator of the global registry");
      WithContext([attrs = node.attrs] { return Describe(*attrs); },
                  [&] {
                    for (const ValueId id : node.inputs) use(id);
                    for (const ValueId id : node.outputs) define(id);
                    Complete(node, graph, depth);
                  });
      graph.nodes.push_back(std::move(node));
    }
    for (const ValueId id : graph.outputs) use(id);
    InlineCachedOps(graph);
    return graph;
  }

 private:
  void CheckValue(const Value& value, ValueId id) {
    value.shape.CheckLimits();
    Require(value.dtype == DType::kUnknown || WidthOf(value.dtype) > 0, "value ", id, " has dtype ",
            static_cast<int>(value.dtype), ", which is not supported");
    if (!value.constant) return;
    Require(value.shape.is_known() && value.dtype != DType::kUnknown &&
                value.constant->bytes.size() == value.bytes(),
            "constant ", id, " is ", value.dtype, value.shape, ", but has ",
            value.constant->bytes.size(), " bytes");
    const Constant* first =
        constants_.emplace(value.constant->id, value.constant.get()).first->second;
    Require(first == value.constant.get() || value.bytes() == 0, "constant ", id,
            " has the id of another; give each its own Digest::Unique()");
  }

  void Complete(Node& node, Graph& graph, int depth) {
    const auto attrs = std::make_shared<NodeAttrs>(*node.attrs);
    for (std::shared_ptr<const Graph>& subgraph : attrs->subgraphs) {
      Require(subgraph != nullptr, "one of its subgraphs is null");
      subgraph = std::make_shared<Graph>(Validate(*subgraph, depth + 1));
    }
    registry_.ParseAttrs(*attrs);
    const uint32_t inputs = registry_.NumInputs(*attrs);
    const uint32_t outputs = registry_.NumOutputs(*attrs);
    Require(node.inputs.size() == inputs || inputs == kVarg, "it needs ", inputs,
            " inputs, but has ", node.inputs.size());
    Require(node.inputs.size() <= kMaxArity && outputs <= kMaxArity,
            "it has more inputs or outputs than the limit of ", kMaxArity);
    Require(node.outputs.size() <= outputs, "it gives ", outputs, " outputs, but has ",
            node.outputs.size());
    for (const ValueId id : node.outputs) graph.values[id] = {};
    while (node.outputs.size() < outputs) node.outputs.push_back(graph.Add({}));
    node.attrs = attrs;
  }

  const Snapshot& registry_;
  int64_t nodes_ = 0;
  std::map<Digest, const Constant*> constants_;
};

}  // namespace

Graph Validate(const Graph& graph, const Snapshot& registry) {
  return Validator(registry).Validate(graph, 0);
}

}  // namespace opreg
