#include "format/symbol_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "format/upgrade.h"

namespace opreg {
namespace {

using JsonTree = nlohmann::ordered_json;

AttrDict DeclarationOf(const Value& variable, bool numpy_shapes) {
  AttrDict dict;
  if (variable.shape.has_rank()) {
    std::vector<int64_t> extents(variable.shape.begin(), variable.shape.end());
    if (!numpy_shapes) std::ranges::replace(extents, kUnknownExtent, 0);
    dict["__shape__"] = Str(extents);
  }
  if (variable.dtype != DType::kUnknown) dict["__dtype__"] = Str(static_cast<int>(variable.dtype));
  return dict;
}

JsonTree TreeOf(const Graph& graph, const Spellings& spellings) {
  JsonTree nodes = JsonTree::array();
  std::vector<JsonTree> entries(graph.values.size());
  const auto list = [&](const std::vector<ValueId>& ids) {
    JsonTree listed = JsonTree::array();
    for (const ValueId id : ids) listed.push_back(entries[id]);
    return listed;
  };
  const auto add = [&](std::string_view op, const NodeAttrs& attrs, const Node& links) {
    const auto spelt = spellings.find(links.outputs.at(0));
    const bool is_spelt = spelt != spellings.end();
    JsonTree node = {{"op", is_spelt ? spelt->second.op : op}, {"name", attrs.name}};
    for (const auto& [key, text] : is_spelt ? spelt->second.dict : attrs.dict) {
      node["attrs"][key] = text;
    }
    node["inputs"] = list(links.inputs);
    for (const auto& subgraph : attrs.subgraphs) node["subgraphs"].push_back(TreeOf(*subgraph, {}));
    for (size_t i = 0; i < links.outputs.size(); ++i) {
      entries[links.outputs[i]] = {nodes.size(), i, 0};
    }
    nodes.push_back(std::move(node));
  };

  JsonTree variables = JsonTree::array();
  for (const ValueId id : graph.variables) {
    NodeAttrs attrs;
    attrs.name = graph.values[id].name;
    attrs.dict = DeclarationOf(graph.values[id], graph.numpy_shapes);
    variables.push_back(nodes.size());
    add("null", attrs, {nullptr, {}, {id}});
  }
  for (const Node& node : graph.nodes) {
    const auto* unsupported = std::any_cast<UnsupportedNode>(&node.attrs->parsed);
    add(unsupported != nullptr ? unsupported->op : node.attrs->op->name, *node.attrs, node);
  }
  return {{"nodes", nodes}, {"arg_nodes", variables}, {"heads", list(graph.outputs)}};
}

}  // namespace

std::string WriteSymbol(const Graph& graph, const Spellings& spellings) {
  JsonTree root = TreeOf(graph, spellings);
  root["attrs"]["mxnet_version"] = JsonTree::array({"int", kMxnetVersion});
  if (graph.numpy_shapes) root["attrs"]["is_np_shape"] = JsonTree::array({"int", 1});
  try {
    return root.dump(1) + "\n";
  } catch (const JsonTree::type_error&) {
    Fail("the model has a name or an attribute that is not UTF-8, which JSON cannot hold");
  }
}

}  // namespace opreg
