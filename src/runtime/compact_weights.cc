#include "runtime/compact_weights.h"

#include <algorithm>

#include "compiler/passes.h"
#include "graph/compact_form.h"
#include "graph/propagate.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

// For each array, the form in which all its readers take it, or null.
std::map<const Value*, const CompactForm*> FindForms(const Signature& signature,
                                                     const Snapshot& registry) {
  const Graph& graph = signature.graph();
  std::map<const Value*, const CompactForm*> forms;
  const auto note = [&](ValueId id, const CompactForm* form) {
    const auto variable = signature.variables().find(graph.values[id].name);
    if (variable == signature.variables().end()) return;
    const CompactForm*& common = forms.emplace(variable->second.saved, form).first->second;
    if (common && (!form || std::string_view(common->encode) != form->encode)) common = nullptr;
  };
  for (const Node& node : graph.nodes) {
    const CompactForm* form = registry.Find(node.attrs->op, kCompactForm);
    const std::vector<int> inputs =
        form != nullptr ? form->inputs(*node.attrs) : std::vector<int>();
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      note(node.inputs[i], std::ranges::count(inputs, i) > 0 ? form : nullptr);
    }
  }
  for (const ValueId id : graph.outputs) note(id, nullptr);
  return forms;
}

std::vector<Value> Apply(const char* op, const std::vector<Value>& inputs,
                         const Snapshot& registry) {
  Graph graph;
  Node node = {MakeAttrs(registry, op, "weight", {}), {}, {}};
  for (const Value& input : inputs) node.inputs.push_back(graph.Add(input));
  node.outputs.resize(registry.NumOutputs(*node.attrs));
  for (ValueId& id : node.outputs) id = graph.Add({});
  graph.outputs = node.outputs;
  graph.nodes = {node};
  Propagate<Shape>(graph, registry);
  Propagate<DType>(graph, registry);
  FoldConstants(graph, {registry});
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) outputs.push_back(graph.values[id]);
  return outputs;
}

}  // namespace

CompactWeights::CompactWeights(const Graph& graph, Parameters& parameters,
                               const Snapshot& registry) {
  const auto has_form = [&](const Node& node) {
    return registry.Find(node.attrs->op, kCompactForm);
  };
  if (std::ranges::none_of(graph.nodes, has_form)) return;
  auto forms = FindForms(Signature(graph, parameters, {}, registry), registry);
  for (auto& [name, array] : parameters) {
    const CompactForm* form = forms[&array];
    if (form == nullptr || !array.constant || array.dtype != DType::kFloat32 ||
        array.shape.rank() == 0 || array.shape.size() == 0 || array.bytes() > kMostFoldedBytes) {
      continue;
    }
    const std::vector<Value> parts = Apply(form->encode, {array}, registry);
    const auto decode = [=](std::byte* bytes) {
      const Value weight = Apply(form->decode, parts, registry).at(0);
      std::copy_n(weight.constant->bytes.data(), weight.bytes(), bytes);
    };
    // A new constant, since the caller may hold the old one, and this form has lost digits.
    array.constant = std::make_shared<Constant>(
        Constant{{array.bytes(), {parts[0].constant, decode}}, array.constant->id});
    weights_[array.constant] = {form->decode, parts};
  }
}

void CompactWeights::InsertDecoders(Graph& graph, const Snapshot& registry) const {
  if (weights_.empty()) return;
  std::vector<Node> nodes;
  std::vector<bool> is_decoded(graph.values.size());
  const auto decode = [&](ValueId id) {
    const auto found = weights_.find(graph.values[id].constant);
    if (found == weights_.end()) return;
    const auto& [op, parts] = found->second;
    Node& node =
        nodes.emplace_back(Node{MakeAttrs(registry, op, graph.values[id].name, {}), {}, {id}});
    for (const Value& part : parts) node.inputs.push_back(graph.Add(part));
    graph.values[id].constant = nullptr;
    is_decoded[id] = true;
  };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, decode);
    nodes.push_back(std::move(node));
  }
  std::ranges::for_each(graph.outputs, decode);
  graph.nodes = std::move(nodes);
  const auto is_no_variable = [&](ValueId id) { return is_decoded[id]; };
  std::erase_if(graph.variables, is_no_variable);
  std::erase_if(std::any_cast<std::vector<ValueId>&>(graph.attrs.at(kConvertibleVariables)),
                is_no_variable);
}

}  // namespace opreg
