#include "quantize/layers.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/nn/batch_norm.h"
#include "quantize/weights.h"

namespace opreg::quantize {
namespace {

// Smaller tables are not worth the error.
constexpr int64_t kLeastEmbeddingRows = 1024;

bool IsChannelsFirstImage(const NodeView& node) {
  const auto layout = AttrOf<std::string>(node.node(), "layout", "None");
  return node.in(0).shape.rank() == 4 && (layout == "NCHW" || layout == "None");
}

bool HasAttention(const Graph& graph) {
  const auto has = [&](std::initializer_list<std::string_view> ops) {
    return std::ranges::any_of(graph.nodes, [&](const Node& node) { return IsOneOf(node, ops); });
  };
  return has({"LayerNorm"}) || has({"_contrib_interleaved_matmul_selfatt_qk"}) ||
         (has({"batch_dot", "_linalg_gemm2"}) && has({"softmax"}));
}

class LayerFinder {
 public:
  explicit LayerFinder(const Network& network)
      : network_(network),
        graph_(network.inferred),
        is_transformer_(HasAttention(graph_)),
        uses_(CountUses(graph_)),
        readers_(graph_.values.size()),
        is_taken_(graph_.nodes.size()) {
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.inputs) readers_[id] = &node;
    }
  }

  bool StartsLayer(const Node& node) const {
    return IsOneOf(node, {"Convolution", "FullyConnected"}) ||
           (IsOneOf(node, {"Embedding"}) &&
            AttrOf<int64_t>(node, "input_dim", 0) >= kLeastEmbeddingRows);
  }

  // Null if it need not.
  const char* WhyItStaysFloat(const Node& node) const {
    const NodeView view(graph_, node);
    if (network_.follows_choice[node.outputs[0]]) {
      return "it follows a choice, such as of boxes, so its error cannot be measured";
    }
    if (!HasWeights(node, 1)) return "its weights are computed, or are not finite";
    if (view.out().dtype != DType::kFloat32) return "it does not compute in float32";
    if (IsOneOf(node, {"Embedding"})) return nullptr;
    if (view.in(0).constant) return "its data is a weight";
    if (!view.in(0).shape.is_known() || view.in(0).shape.rank() < 2) {
      return "the shape of its data is not that of a batch, or depends on the request's elements";
    }
    if (IsOneOf(node, {"FullyConnected"})) return nullptr;
    if (!IsChannelsFirstImage(view)) return "only 2-D convolutions in NCHW have an int8 form";
    const auto groups = AttrOf<int64_t>(node, "num_group", 1);
    if (groups > 1 && groups != view.in(1).shape[0]) {
      return "MXNet gets int8 wrong for groups of several filters";
    }
    return nullptr;
  }

  Layer StartingAt(const Node& node) {
    const NodeView view(graph_, node);
    const int64_t rows = view.in(1).shape[0];
    Layer layer{.name = node.attrs->name,
                .data = {node.inputs[0]},
                .weight = node.inputs[1],
                .shares_weight = uses_[node.inputs[1]] > 1,
                .scales = std::vector<float>(rows, 1),
                .bias = node.inputs.size() > 2 ? Floats(node.inputs[2]) : std::vector<float>(rows)};
    Take(layer, node);
    if (IsOneOf(node, {"Embedding"})) {
      layer.kind = Layer::kEmbedding;
      return layer;
    }
    layer.flops = CountFlops(network_.registry, view);
    if (IsOneOf(node, {"FullyConnected"})) {
      const int rank = view.in(0).shape.rank();
      layer.kind = Layer::kFullyConnected;
      if (!AttrOf(node, "flatten", true)) layer.data.axis = rank - 1;
      layer.is_dynamic = is_transformer_ && (rank != 4 || layer.data.axis != 1);
      return layer;
    }
    TakeBatchNorm(layer);
    TakeEpilogues(layer);
    return layer;
  }

 private:
  std::vector<float> Floats(ValueId id) const { return ToFloats(network_.graph.values[id]); }

  // Whether the inputs from `first` on are finite weights.
  bool HasWeights(const Node& node, int first) const {
    return std::all_of(node.inputs.begin() + first, node.inputs.end(), [&](ValueId id) {
      const Value& value = graph_.values[id];
      return value.constant && value.shape.size() > 0 &&
             std::ranges::all_of(Floats(id), [](float x) { return std::isfinite(x); });
    });
  }

  // The only reader of `id`, if it has one result and no layer has taken it.
  const Node* ReaderOf(ValueId id) const {
    const Node* node = readers_[id];
    if (uses_[id] != 1 || node == nullptr || is_taken_[node - graph_.nodes.data()]) return nullptr;
    const bool has_other_results = std::any_of(node->outputs.begin() + 1, node->outputs.end(),
                                               [&](ValueId other) { return uses_[other] > 0; });
    return has_other_results || network_.follows_choice[node->outputs[0]] ? nullptr : node;
  }

  // What that reader does, if it is of this kind.
  std::optional<Epilogue> EpilogueAfter(ValueId id, Epilogue::Kind kind) const {
    const Node* node = ReaderOf(id);
    const FEpilogue* describe =
        node != nullptr ? network_.registry.Find(node->attrs->op, kEpilogue) : nullptr;
    if (describe == nullptr) return std::nullopt;
    const std::optional<Epilogue> epilogue = (*describe)({graph_, *node});
    return epilogue && epilogue->kind == kind ? epilogue : std::nullopt;
  }

  void Take(Layer& layer, const Node& node) {
    layer.nodes.push_back(&node - graph_.nodes.data());
    is_taken_[layer.nodes.back()] = true;
    layer.output = node.outputs[0];
  }

  void TakeBatchNorm(Layer& layer) {
    const Node* norm = ReaderOf(layer.output);
    if (norm == nullptr || !IsOneOf(*norm, {"BatchNorm"})) return;
    const auto& params = norm->attrs->params<ops::BatchNormParams>();
    if (params.axis != 1 || !HasWeights(*norm, params.fix_gamma ? 2 : 1)) return;
    const std::vector<float> gamma = params.fix_gamma ? layer.scales : Floats(norm->inputs[1]);
    const std::vector<float> beta = Floats(norm->inputs[2]);
    const std::vector<float> mean = Floats(norm->inputs[3]);
    const std::vector<float> variance = Floats(norm->inputs[4]);
    for (int64_t c = 0; c < std::ssize(layer.bias); ++c) {
      const ops::BatchNormTerms<float> terms(params, c, gamma.data(), beta.data(), mean.data(),
                                             variance.data());
      layer.scales[c] = terms.scale;
      layer.bias[c] = layer.bias[c] * terms.scale + terms.shift;
    }
    Take(layer, *norm);
  }

  bool TakeAddition(Layer& layer) {
    if (!EpilogueAfter(layer.output, Epilogue::kAdd)) return false;
    const Node& add = *ReaderOf(layer.output);
    const ValueId addend = add.inputs[add.inputs[0] == layer.output ? 1 : 0];
    if (addend == layer.data.value || graph_.values[addend].constant) return false;
    layer.addend = addend;
    Take(layer, add);
    return true;
  }

  // MXNet applies an activation after scaling, which only these survive. A ceiling is applied by
  // saturation, so nothing may follow it, and the range must not need room for a signed addend.
  void TakeEpilogues(Layer& layer) {
    const bool has_addend = TakeAddition(layer);
    const std::optional<Epilogue> epilogue = EpilogueAfter(layer.output, Epilogue::kActivation);
    if (!epilogue) return;
    const FusedActivation& f = epilogue->activation;
    const bool rectifies = !f.is_hard_swish && f.slope >= 0 && f.low == 0 && f.high > 0;
    const bool leaks = f == FusedActivation{.slope = f.slope} && f.slope > 0 && f.slope < 1;
    const bool has_ceiling = std::isfinite(f.high);
    if (has_addend ? !rectifies || has_ceiling : !rectifies && !leaks) return;
    Take(layer, *ReaderOf(layer.output));
    if (!has_addend && !has_ceiling && (TakeAddition(layer) || leaks)) {
      layer.slope = leaks ? f.slope : 0;
    } else {
      layer.is_rectified = true;
      layer.ceiling = f.high;
    }
  }

  const Network& network_;
  const Graph& graph_;
  const bool is_transformer_;
  const std::vector<int> uses_;
  std::vector<const Node*> readers_;  // The last of each value.
  std::vector<bool> is_taken_;
};

}  // namespace

Layers FindLayers(const Network& network, const Names& keep_float) {
  LayerFinder finder(network);
  Layers layers;
  std::vector<std::string_view> names;
  for (const Node& node : network.inferred.nodes) {
    if (!finder.StartsLayer(node)) continue;
    const std::string& name = node.attrs->name;
    names.push_back(name);
    if (std::ranges::count(keep_float, name) > 0) {
      layers.refused.push_back({name, "that was asked for"});
    } else if (const char* reason = finder.WhyItStaysFloat(node)) {
      layers.refused.push_back({name, reason});
    } else {
      layers.candidates.push_back(finder.StartingAt(node));
    }
  }
  for (const std::string& name : keep_float) {
    if (std::ranges::count(names, name) > 0) continue;
    Fail(Quoted(name), " is to stay in float32, but the model has no such layer",
         Suggestion(name, names));
  }
  return layers;
}

std::string_view QuantizedTwinOf(const NodeView& view) {
  const Node& node = view.node();
  if (IsOneOf(node, {"Concat"})) {
    return AttrOf<int64_t>(node, "dim", 1) == 1 ? "_contrib_quantized_concat" : "";
  }
  // The average of a whole picture is far smaller than the range that it would inherit.
  if (!IsOneOf(node, {"Pooling"}) || !IsChannelsFirstImage(view) ||
      view.out().shape.size(2, 4) == 1 || AttrOf(node, "kernel", Ints()).size() != 2) {
    return "";
  }
  const auto type = AttrOf<std::string>(node, "pool_type", "max");
  const bool is_valid = AttrOf<std::string>(node, "pooling_convention", "valid") == "valid";
  return type == "max" || (type == "avg" && is_valid) ? "_contrib_quantized_pooling" : "";
}

}  // namespace opreg::quantize
