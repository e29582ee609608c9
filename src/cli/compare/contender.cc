#include "cli/compare/contender.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "graph/propagate.h"
#include "opreg/builtins.h"

namespace opreg::cli {
namespace {

SymbolFile::Entry EntryOf(ValueId value, const Graph& graph, const SymbolFile& symbol) {
  for (const Node& node : graph.nodes) {
    const auto output = std::ranges::find(node.outputs, value);
    if (output == node.outputs.end()) continue;
    const std::optional<int64_t> index = symbol.FindOperator(node.attrs->name);
    if (!index) Fail("--output needs a name that only one node has: ", Quoted(node.attrs->name));
    return {*index, output - node.outputs.begin()};
  }
  Fail("--output needs a node, but ", Quoted(graph.values[value].name), " is a variable");
}

// The fewest leading axes of `input` that the graph accepts as the label's shape, or 0.
int FitLabel(const Graph& graph, ValueId label, const Shape& input) {
  for (int rank = 1; rank <= input.rank(); ++rank) {
    Graph trial = graph;
    trial.values[label].shape = input.Slice(0, rank);
    try {
      Propagate<Shape>(trial, RegisterBuiltins().snapshot());
      return rank;
    } catch (const Error&) {  // On to the next.
    }
  }
  return 0;
}

}  // namespace

Contender::Contender(Engine engine, const Workload& workload, const Names& outputs)
    : engine_(std::move(engine)), symbol_(workload.files.symbol), slots_(workload.feed.slots) {
  engine_.params = workload.files.params;
  for (const ValueId id : workload.graph.variables) {
    const Value& variable = workload.graph.values[id];
    if (variable.constant || workload.feed.first.contains(variable.name)) continue;
    const int rank = variable.shape.is_known() || slots_.empty()
                         ? 0
                         : FitLabel(workload.graph, id, slots_[0].value.shape);
    rank > 0 ? labels_.push_back({variable, rank}) : engine_.labels.push_back(variable.name);
  }
  for (const size_t number : workload.output_numbers) {
    heads_.push_back(outputs.empty()
                         ? symbol_.heads().at(number)
                         : EntryOf(workload.graph.outputs[number], workload.graph, symbol_));
  }
}

Engine Contender::EngineFor(const Entries& heads) const {
  Engine engine = engine_;
  engine.symbol = symbol_.WithHeads(heads);
  return engine;
}

std::vector<Input> Contender::InputsFor(const Entries& heads,
                                        const std::vector<Input>& inputs) const {
  Require(inputs.size() == slots_.size(), "one model takes ", Counted(std::ssize(inputs), "input"),
          ", and the other ", slots_.size());
  NameSet needed;
  const std::vector<bool> is_ancestor = symbol_.MarkAncestors(heads);
  for (size_t node = 0; node < is_ancestor.size(); ++node) {
    const SymbolFile::Layer& layer = symbol_.nodes()[node];
    if (is_ancestor[node] && layer.is_variable()) needed.insert(layer.name);
  }
  std::vector<Input> own;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& slot = slots_[i].value;
    if (!needed.contains(slot.name)) continue;
    const Value& given = inputs[i].value;
    Input& input = own.emplace_back(Input{{given.shape, slot.dtype, nullptr, slot.name}, ""});
    input.elements.resize(input.value.bytes());
    ConvertElements(inputs[i].elements.data(), given.dtype, input.elements.data(), slot.dtype,
                    given.shape.size());
  }
  for (const auto& [label, rank] : labels_) {
    if (!needed.contains(label.name)) continue;
    const Value zeros = {inputs[0].value.shape.Slice(0, rank),
                         label.dtype == DType::kUnknown ? DType::kFloat32 : label.dtype, nullptr,
                         label.name};
    own.push_back({zeros, "", false, std::string(zeros.bytes(), '\0')});
  }
  return own;
}

std::vector<Value> Contender::RunOnce(const Entries& heads,
                                      const std::vector<Input>& inputs) const {
  return PredictProcess(EngineFor(heads)).Run(InputsFor(heads, inputs));
}

}  // namespace opreg::cli
