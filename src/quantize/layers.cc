#include "quantize/layers.h"

#include <algorithm>
#include <set>

#include "graph/attr_text.h"
#include "opreg/rewriter.h"
#include "ops/nn/batch_norm.h"

namespace opreg::quantize {
namespace {

// It follows MXNet's format, so unlike a pass it knows operators by name.
class LayerFinder {
 public:
  LayerFinder(Graph& graph, const Graph& inferred)
      : graph_(graph),
        inferred_(inferred),
        uses_(CountUses(graph)),
        readers_(graph.values.size()),
        is_taken_(graph.nodes.size()) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const ValueId id : graph.nodes[i].inputs) readers_[id] = i;
    }
    for (const ValueId id : graph.variables) names_.insert(graph.values[id].name);
  }

  std::optional<Layer> StartingAt(size_t place) {
    const Node& node = graph_.nodes[place];
    const std::string& op = node.attrs->op->name;
    if (op != "Convolution" && op != "FullyConnected") return std::nullopt;
    const Value& data = inferred_.values[node.inputs[0]];
    if (data.dtype != DType::kFloat32 || data.constant || !HasWeights(node)) return std::nullopt;
    Layer layer{.name = node.attrs->name,
                .nodes = {place},
                .is_convolution = op == "Convolution",
                .data = node.inputs[0],
                .weights = {node.inputs.begin() + 1, node.inputs.end()},
                .output = node.outputs[0]};
    if (!layer.is_convolution) {
      layer.is_dynamic =
          data.shape.rank() > 2 && ParseBool(TextOf(node, "flatten", "true")) == false;
      return layer;
    }
    const std::string layout = TextOf(node, "layout", "NCHW");
    if (data.shape.rank() != 4 || (layout != "NCHW" && !IsNone(layout))) return std::nullopt;
    // MXNet computes wrong int8 results for groups of several filters.
    const std::optional<int64_t> groups = ParseInteger(TextOf(node, "num_group", "1"));
    if (groups != 1 && groups != graph_.values[node.inputs[1]].shape[0]) return std::nullopt;
    TakeBatchNorm(layer);
    TakeAddition(layer);
    TakeRectifier(layer);
    return layer;
  }

 private:
  // Whether all inputs but the first are float32 weights.
  bool HasWeights(const Node& node) const {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId id) {
      const Value& value = graph_.values[id];
      return value.constant && value.dtype == DType::kFloat32 && value.shape.size() > 0;
    });
  }

  // The only reader of the layer's output, if it has that operator and no layer has taken it.
  const Node* Next(const Layer& layer, std::string_view op) const {
    const std::optional<size_t> place = readers_[layer.output];
    if (uses_[layer.output] != 1 || !place || is_taken_[*place]) return nullptr;
    const Node& node = graph_.nodes[*place];
    const bool has_other_results = std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                               [&](ValueId id) { return uses_[id] > 0; });
    return node.attrs->op->name == op && !has_other_results ? &node : nullptr;
  }

  void Take(Layer& layer, const Node& next) {
    layer.nodes.push_back(&next - graph_.nodes.data());
    is_taken_[layer.nodes.back()] = true;
    layer.output = next.outputs[0];
  }

  const float* Elements(ValueId id) const {
    return reinterpret_cast<const float*>(graph_.values[id].constant->bytes.data());
  }

  // `element` gives each of its elements by index.
  ValueId AddWeight(std::string name, const Shape& shape, FunctionRef<double(int64_t)> element) {
    while (!names_.insert(name).second) name += '_';
    Buffer bytes(shape.size() * WidthOf(DType::kFloat32));
    auto* elements = reinterpret_cast<float*>(bytes.data());
    for (int64_t i = 0; i < shape.size(); ++i) elements[i] = static_cast<float>(element(i));
    const auto constant = std::make_shared<Constant>(Constant{std::move(bytes), Digest::Unique()});
    return graph_.variables.emplace_back(graph_.Add({shape, DType::kFloat32, constant, name}));
  }

  void TakeBatchNorm(Layer& layer) {
    const Node* norm = Next(layer, "BatchNorm");
    if (norm == nullptr || !HasWeights(*norm)) return;
    const auto& params = norm->attrs->params<ops::BatchNormParams>();
    if (params.axis != 1) return;
    const Shape shape = graph_.values[layer.weights[0]].shape;
    std::vector<ops::BatchNormTerms<float>> terms;
    terms.reserve(shape[0]);
    for (int64_t c = 0; c < shape[0]; ++c) {
      terms.emplace_back(params, c, Elements(norm->inputs[1]), Elements(norm->inputs[2]),
                         Elements(norm->inputs[3]), Elements(norm->inputs[4]));
    }
    const float* weight = Elements(layer.weights[0]);
    const float* bias = layer.weights.size() > 1 ? Elements(layer.weights[1]) : nullptr;
    const int64_t row = shape.size() / shape[0];
    layer.weights = {AddWeight(layer.name + "_folded_weight", shape,
                               [&](int64_t i) { return weight[i] * terms[i / row].scale; }),
                     AddWeight(layer.name + "_folded_bias", {shape[0]}, [&](int64_t c) {
                       return (bias != nullptr ? bias[c] : 0) * terms[c].scale + terms[c].shift;
                     })};
    Take(layer, *norm);
  }

  void TakeAddition(Layer& layer) {
    const Node* add = Next(layer, "elemwise_add");
    if (add == nullptr) return;
    const ValueId addend = add->inputs[add->inputs[0] == layer.output ? 1 : 0];
    if (addend == layer.data || graph_.values[addend].constant) return;
    layer.addend = addend;
    Take(layer, *add);
  }

  // MXNet applies an activation after scaling, which only a rectifier survives. After an addition
  // it accepts no ceiling.
  void TakeRectifier(Layer& layer) {
    const Node* next = Next(layer, "relu");
    if (const Node* activation = Next(layer, "Activation")) {
      if (TextOf(*activation, "act_type") == "relu") next = activation;
    } else if (const Node* clip = Next(layer, "clip"); clip != nullptr && !layer.addend) {
      if (ParseReal(TextOf(*clip, "a_min")) != 0 || ParseReal(TextOf(*clip, "a_max")) <= 0) return;
      layer.ceiling = TextOf(*clip, "a_max");
      next = clip;
    }
    if (next == nullptr) return;
    layer.is_rectified = true;
    Take(layer, *next);
  }

  Graph& graph_;
  const Graph& inferred_;
  const std::vector<int> uses_;
  std::vector<std::optional<size_t>> readers_;  // The last of each value.
  std::vector<bool> is_taken_;
  std::set<std::string> names_;  // Of variables.
};

}  // namespace

std::vector<Layer> FindLayers(Graph& graph, const Graph& inferred) {
  LayerFinder finder(graph, inferred);
  std::vector<Layer> layers;
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    if (std::optional<Layer> layer = finder.StartingAt(place)) layers.push_back(std::move(*layer));
  }
  return layers;
}

std::vector<ValueId> LastOutputs(const Graph& graph, const std::vector<Layer>& layers) {
  std::vector<bool> feeds_layer(graph.values.size());
  for (const Layer& layer : layers) {
    feeds_layer[layer.data] = true;
    if (layer.addend) feeds_layer[*layer.addend] = true;
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return feeds_layer[id]; })) continue;
    for (const ValueId id : node->inputs) feeds_layer[id] = true;
  }
  std::vector<ValueId> outputs;
  for (const Layer& layer : layers) {
    if (!feeds_layer[layer.output]) outputs.push_back(layer.output);
  }
  return outputs;
}

std::string TextOf(const Node& node, std::string_view key, std::string_view fallback) {
  const auto found = node.attrs->dict.find(key);
  return std::string(found == node.attrs->dict.end() ? fallback : found->second);
}

}  // namespace opreg::quantize
