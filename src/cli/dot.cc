#include "cli/dot.h"

#include <set>

#include "base/text.h"
#include "cli/display.h"
#include "format/symbol.h"

namespace opreg::cli {
namespace {

constexpr const char* kTerminal = "shape=ellipse fillcolor=\"#d9ead3\"";
constexpr const char* kTrouble = "fillcolor=\"#f4a6a6\"";

std::string Label(const Names& lines) {
  Names escaped;
  for (const std::string& line : lines) {
    std::string& text = escaped.emplace_back();
    for (const char c : Printable(line)) {
      if (c == '"' || c == '\\') text += '\\';
      text += c;
      if (c == '&') text += "amp;";
    }
  }
  return Str("label=\"", Join(escaped, "\\n"), "\"");
}

std::string ShapeText(const Value& value) { return value.shape.has_rank() ? Str(value.shape) : ""; }

}  // namespace

std::string ToDot(const Inspection& inspection) {
  const Graph& graph = inspection.graph;
  const std::set<std::string> missing(inspection.missing_weights.begin(),
                                      inspection.missing_weights.end());
  std::string text =
      "digraph model {\n"
      "  node [shape=box style=\"filled,rounded\" fillcolor=\"#dbe7f5\" fontname=sans];\n"
      "  edge [fontname=sans fontsize=10];\n";

  Names sources(graph.values.size());  // The vertex that each value comes from; none for a weight.
  const auto add_edge = [&](ValueId id, const std::string& target) {
    if (sources[id].empty()) return;
    text +=
        Str("  ", sources[id], " -> ", target, " [", Label({ShapeText(graph.values[id])}), "];\n");
  };
  for (const ValueId id : graph.variables) {
    const Value& variable = graph.values[id];
    if (variable.constant || missing.contains(variable.name)) continue;
    sources[id] = Str("input", id);
    text += Str("  ", sources[id], " [", Label({variable.name}), " ", kTerminal, "];\n");
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto* refusal = std::any_cast<UnsupportedNode>(&node.attrs->parsed);
    Names lines = {refusal != nullptr ? refusal->op : node.attrs->op->name, node.attrs->name};
    bool is_troubled = refusal != nullptr;
    for (const ValueId id : node.inputs) {
      if (!sources[id].empty()) continue;
      const Value& weight = graph.values[id];
      lines.push_back(Str(weight.name, " ", ShapeText(weight), weight.constant ? "" : " missing"));
      is_troubled = is_troubled || !weight.constant;
    }
    const std::string vertex = Str("node", i);
    text += Str("  ", vertex, " [", Label(lines), is_troubled ? Str(" ", kTrouble) : "", "];\n");
    for (const ValueId id : node.inputs) add_edge(id, vertex);
    for (const ValueId id : node.outputs) sources[id] = vertex;
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    text += Str("  output", i, " [", Label({inspection.outputs[i].name}), " ", kTerminal, "];\n");
    add_edge(graph.outputs[i], Str("output", i));
  }
  return text + "}\n";
}

}  // namespace opreg::cli
