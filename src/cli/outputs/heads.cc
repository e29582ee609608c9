#include "cli/outputs/heads.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "graph/attr_text.h"

namespace opreg::cli {
namespace {

bool IsOneOf(const Node* node, std::initializer_list<std::string_view> ops) {
  return node != nullptr && std::find(ops.begin(), ops.end(), node->attrs->op->name) != ops.end();
}

std::string_view AttrOf(const Node* node, std::string_view key) {
  if (node == nullptr) return {};
  const auto found = node->attrs->dict.find(key);
  return found == node->attrs->dict.end() ? std::string_view() : Trim(found->second);
}

// It reshapes or converts its input, or adds a bias.
bool PassesOn(const Node* node) {
  return IsOneOf(node, {"Flatten", "Reshape", "expand_dims", "squeeze", "_copy", "BlockGrad",
                        "Dropout", "Cast", "amp_cast", "broadcast_add", "_np_copy", "_np_reshape",
                        "_np_squeeze", "_npx_reshape", "_contrib_dequantize", "_contrib_requantize",
                        "_contrib_quantized_flatten"});
}

Head::Kind DeclaredKind(const Node* node) {
  if (IsOneOf(node, {"softmax", "softmin", "SoftmaxActivation", "SoftmaxOutput", "WarpCTC"})) {
    return Head::kSoftmax;
  }
  if (IsOneOf(node, {"log_softmax", "SVMOutput"})) return Head::kLogits;
  if (IsOneOf(node, {"sigmoid", "_npx_sigmoid", "hard_sigmoid", "LogisticRegressionOutput"}) ||
      AttrOf(node, "act_type") == "sigmoid") {
    return Head::kSigmoid;
  }
  if (IsOneOf(node, {"LinearRegressionOutput", "MAERegressionOutput", "L2Normalization"})) {
    return Head::kRegression;
  }
  return Head::kUnknown;
}

// Nothing but its name tells a linear layer that regresses or embeds from one that classifies.
bool IsNamedLikeRegression(const Node& node) {
  std::string words = " " + node.attrs->name + " ";
  for (char& c : words) {
    const auto byte = static_cast<unsigned char>(c);
    c = std::isalpha(byte) != 0 ? static_cast<char>(std::tolower(byte)) : ' ';
  }
  const auto has = [&](const char* word) { return words.find(word) != std::string::npos; };
  if (has("class") || has(" cls") || has("logit") || has("score")) return false;
  const char* const hints[] = {"embed", " emb ",    " feat",    "regress", " reg ",
                               "box",   "landmark", "keypoint", "coord"};
  return std::ranges::any_of(hints, has);
}

// Follows the first inputs of a graph's nodes backwards. Null stands for a variable, or for a node
// whose operator is unknown.
class Lineage {
 public:
  explicit Lineage(const Graph& graph) : graph_(graph), producers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (node.attrs->op == nullptr) continue;
      for (const ValueId output : node.outputs) producers_[output] = &node;
    }
  }

  const Node* LayerOf(ValueId value) const {
    const Node* node = producers_[value];
    while (PassesOn(node)) node = Parent(*node);
    return node;
  }
  const Node* LayerBefore(const Node& node) const {
    return node.inputs.empty() ? nullptr : LayerOf(node.inputs[0]);
  }

  // A classifier that ends in no softmax ends in a linear layer or, as SqueezeNet does, in the
  // average of a pointwise convolution.
  Head AsLinear(const Node* layer) const {
    if (layer == nullptr) return {};
    if (layer->attrs->op->name.starts_with("_sg_") && layer->attrs->subgraphs.size() == 1) {
      const Graph& fused = *layer->attrs->subgraphs[0];
      const Lineage inside(fused);
      return inside.AsLinear(inside.LayerOf(fused.outputs.at(0)));
    }
    if (AttrOf(layer, "pool_type") == "avg") {
      layer = LayerBefore(*layer);
      if (IsOneOf(layer, {"relu"}) || AttrOf(layer, "act_type") == "relu")
        layer = LayerBefore(*layer);
      if (layer != nullptr && !layer->attrs->subgraphs.empty()) return AsLinear(layer);
      if (ParseIntegers(AttrOf(layer, "kernel")) != std::vector<int64_t>{1, 1}) return {};
    }
    std::optional<int64_t> width = ParseInteger(AttrOf(layer, "num_hidden"));
    if (!width) width = ParseInteger(AttrOf(layer, "num_filter"));
    if (!width && !IsOneOf(layer, {"dot", "_linalg_gemm", "_linalg_gemm2"})) return {};
    return {IsNamedLikeRegression(*layer) ? Head::kUnknown : Head::kLogits, width};
  }

  std::optional<DetectionColumns> ColumnsOf(ValueId value) const {
    for (const Node* node = producers_[value]; node != nullptr; node = Parent(*node)) {
      if (IsOneOf(node, {"_contrib_MultiBoxDetection"})) return DetectionColumns();
      if (!IsOneOf(node, {"_contrib_box_nms"})) continue;
      const Shape& rows = graph_.values[node->outputs[0]].shape;
      const auto column = [&](std::string_view key, int64_t usual) {
        return ParseInteger(AttrOf(node, key)).value_or(usual);
      };
      return DetectionColumns{rows.rank() > 0 ? rows.back() : kUnknownExtent,
                              column("id_index", -1), column("score_index", 1),
                              column("coord_start", 2), AttrOf(node, "out_format") == "center"};
    }
    return std::nullopt;
  }

 private:
  const Node* Parent(const Node& node) const {
    return node.inputs.empty() ? nullptr : producers_[node.inputs[0]];
  }

  const Graph& graph_;
  std::vector<const Node*> producers_;
};

// The layers that end the model, or feed a head that does. All others give features.
std::map<const NodeAttrs*, Head> FindLastLayers(const Graph& model) {
  const Lineage lineage(model);
  std::map<const NodeAttrs*, Head> heads;
  std::set<const Node*> hidden;
  for (const ValueId output : model.outputs) {
    const Node* layer = lineage.LayerOf(output);
    const Head::Kind kind = DeclaredKind(layer);
    if (kind != Head::kUnknown) layer = lineage.LayerBefore(*layer);
    if (layer == nullptr) continue;
    const Head linear = lineage.AsLinear(layer);
    if (kind == Head::kUnknown) {
      heads.emplace(layer->attrs.get(), linear);
    } else {
      const bool classifies = kind == Head::kSoftmax || kind == Head::kLogits;
      heads[layer->attrs.get()] = {classifies ? Head::kLogits : Head::kRegression};
    }
    if (!linear.width) continue;
    // A model may return its features beside the logits that it makes of them.
    do {
      layer = lineage.LayerBefore(*layer);
    } while (layer != nullptr && hidden.insert(layer).second);
  }
  for (const Node* layer : hidden) heads.erase(layer->attrs.get());
  return heads;
}

}  // namespace

std::vector<Head> FindHeads(const Graph& graph, const Graph& model) {
  std::map<const NodeAttrs*, Head> known = FindLastLayers(model);
  std::vector<Head> heads;
  const Lineage part(graph);
  for (const ValueId output : graph.outputs) {
    const Node* layer = part.LayerOf(output);
    Head head{DeclaredKind(layer)};
    if (head.kind == Head::kUnknown && layer != nullptr) head = known[layer->attrs.get()];
    head.columns = part.ColumnsOf(output);
    heads.push_back(head);
  }
  return heads;
}

}  // namespace opreg::cli
