#include "quantize/rewrite.h"

#include <algorithm>
#include <tuple>

#include "format/validate.h"
#include "graph/attr_text.h"
#include "opreg/rewriter.h"

namespace opreg::quantize {
namespace {

class Int8Builder {
 public:
  Int8Builder(const Graph& original, const Ranges& ranges, const Snapshot& registry)
      : original_(original),
        ranges_(ranges),
        registry_(registry),
        graph_(original),
        names_(original.values.size()),
        is_real_(original.values.size(), true) {
    graph_.nodes.clear();
    for (const ValueId id : original.variables) names_[id] = original.values[id].name;
    for (const Node& node : original.nodes) {
      for (const ValueId id : node.outputs) names_[id] = node.attrs->name;
    }
  }

  void AddLayer(const Layer& layer) {
    layer.is_convolution ? AddConvolution(layer) : AddFullyConnected(layer);
  }

  void AddOther(const Node& node) {
    const bool has_bytes =
        std::ranges::all_of(node.inputs, [&](ValueId id) { return computed_.contains(id); });
    const std::string_view twin = has_bytes ? TwinOf(node) : "";
    if (twin.empty()) {
      for (const ValueId id : node.inputs) MakeReal(id);
      graph_.nodes.push_back(node);
      return;
    }
    std::vector<ValueId> inputs;
    std::vector<Bytes> operands;
    for (const ValueId id : node.inputs) {
      inputs.push_back(operands.emplace_back(computed_.at(id)).integers);
    }
    AddComputed(Attrs(twin, "quantized_" + node.attrs->name, node.attrs->dict), inputs, operands,
                node.outputs[0], std::ranges::any_of(operands, &Bytes::is_signed));
  }

  Graph Finish() && {
    for (const ValueId id : graph_.outputs) MakeReal(id);
    RemoveUnused(graph_);
    return Validate(graph_, registry_);
  }

 private:
  // A value in 8 bits.
  struct Bytes {
    ValueId integers;
    ValueId low;
    ValueId high;
    bool is_signed;
  };

  // Averages are left out: they are far smaller than the range that they would inherit.
  static std::string_view TwinOf(const Node& node) {
    const std::string& op = node.attrs->op->name;
    if (op == "Concat" && TextOf(node, "dim", "1") == "1") return "_contrib_quantized_concat";
    const std::string layout = TextOf(node, "layout", "NCHW");
    const bool is_max_pooling = op == "Pooling" && TextOf(node, "pool_type", "max") == "max" &&
                                (layout == "NCHW" || IsNone(layout)) &&
                                ParseBool(TextOf(node, "global_pool", "false")) == false;
    return is_max_pooling ? "_contrib_quantized_pooling" : "";
  }

  std::shared_ptr<NodeAttrs> Attrs(std::string_view op, std::string name, AttrDict dict) const {
    auto attrs = std::make_shared<NodeAttrs>();
    attrs->op = registry_.FindOp(op);
    attrs->name = std::move(name);
    attrs->dict = std::move(dict);
    return attrs;
  }

  static void Calibrate(AttrDict& dict, float bound, bool is_signed) {
    dict["min_calib_range"] = Str(is_signed ? -bound : 0);
    dict["max_calib_range"] = Str(bound);
  }

  // MXNet divides by it, so one that the samples left at 0 becomes 1.
  float BoundOf(ValueId id) const { return ranges_.at(id).bound > 0 ? ranges_.at(id).bound : 1; }

  Bytes Emit(std::shared_ptr<NodeAttrs> attrs, std::vector<ValueId> inputs, bool is_signed) {
    const Bytes bytes{graph_.Add({}), graph_.Add({}), graph_.Add({}), is_signed};
    graph_.nodes.push_back(
        {std::move(attrs), std::move(inputs), {bytes.integers, bytes.low, bytes.high}});
    return bytes;
  }

  // A node that computes `output` in 8 bits. The bounds of its operands follow its inputs.
  void AddComputed(std::shared_ptr<NodeAttrs> attrs, std::vector<ValueId> inputs,
                   const std::vector<Bytes>& operands, ValueId output, bool is_signed) {
    for (const Bytes& operand : operands) inputs.insert(inputs.end(), {operand.low, operand.high});
    computed_.emplace(output, Emit(std::move(attrs), std::move(inputs), is_signed));
    is_real_[output] = false;
  }

  void MakeReal(ValueId id) {
    if (is_real_[id]) return;
    const Bytes& bytes = computed_.at(id);
    graph_.nodes.push_back({Attrs("_contrib_dequantize", names_[id], {}),
                            {bytes.integers, bytes.low, bytes.high},
                            {id}});
    is_real_[id] = true;
  }

  Bytes BytesOf(ValueId id, bool must_be_signed = false, bool is_dynamic = false) {
    const auto computed = computed_.find(id);
    if (computed != computed_.end() && (computed->second.is_signed || !must_be_signed)) {
      return computed->second;
    }
    const bool is_signed = is_dynamic || must_be_signed || ranges_.at(id).is_signed;
    const std::tuple key(id, is_signed, is_dynamic);
    if (const auto found = converted_.find(key); found != converted_.end()) return found->second;
    MakeReal(id);
    AttrDict dict = {{"out_type", is_signed ? "int8" : "uint8"}};
    if (!is_dynamic) Calibrate(dict, BoundOf(id), is_signed);
    const std::string name = Str(names_[id], "_to_", dict["out_type"]);
    return converted_[key] = Emit(Attrs("_contrib_quantize_v2", name, dict), {id}, is_signed);
  }

  // The float computation, whose variables stand for the first inputs of the fused node.
  std::shared_ptr<const Graph> SubgraphOf(const Layer& layer) const {
    const auto inner = std::make_shared<Graph>();
    inner->numpy_shapes = graph_.numpy_shapes;
    const auto variable = [&](const char* name) {
      return inner->variables.emplace_back(inner->Add({.name = name}));
    };
    const auto apply = [&](std::string_view op, AttrDict dict, std::vector<ValueId> inputs) {
      inner->outputs = {inner->Add({})};
      inner->nodes.push_back({Attrs(op, Str(layer.name, "_", op), std::move(dict)),
                              std::move(inputs), inner->outputs});
    };
    const NodeAttrs& first = *original_.nodes[layer.nodes[0]].attrs;
    AttrDict dict = first.dict;
    std::vector<ValueId> inputs = {variable("data"), variable("weight")};
    if (layer.weights.size() > 1) inputs.push_back(variable("bias"));
    dict["no_bias"] = layer.weights.size() > 1 ? "False" : "True";
    apply(first.op->name, dict, inputs);
    if (layer.addend) apply("elemwise_add", {}, {inner->outputs[0], variable("addend")});
    if (layer.ceiling) {
      apply("clip", {{"a_min", "0"}, {"a_max", *layer.ceiling}}, inner->outputs);
    } else if (layer.is_rectified) {
      apply("Activation", {{"act_type", "relu"}}, inner->outputs);
    }
    return inner;
  }

  void AddConvolution(const Layer& layer) {
    const bool is_signed = !layer.is_rectified;
    const auto attrs = Attrs("_sg_mkldnn_conv", "quantized_" + layer.name, {{"quantized", "true"}});
    attrs->subgraphs = {SubgraphOf(layer)};
    if (layer.is_rectified) attrs->dict[layer.addend ? "with_postsum_act" : "with_act"] = "true";
    std::vector<Bytes> operands = {BytesOf(layer.data)};
    std::vector<ValueId> inputs = layer.weights;
    inputs.insert(inputs.begin(), operands[0].integers);
    if (layer.addend) {
      attrs->dict["with_sum"] = "true";
      // MXNet adds in place, so a signed sum needs a signed addend.
      inputs.push_back(operands.emplace_back(BytesOf(*layer.addend, is_signed)).integers);
    }
    // For the same reason, an unsigned sum with a signed addend ends at 127 there.
    const bool has_seven_bits = layer.addend && !is_signed && operands.back().is_signed;
    Calibrate(attrs->dict, BoundOf(layer.output) * (has_seven_bits ? 2.0F : 1.0F), is_signed);
    AddComputed(attrs, inputs, operands, layer.output, is_signed);
  }

  void AddFullyConnected(const Layer& layer) {
    const auto attrs = Attrs("_sg_mkldnn_fully_connected", layer.name,
                             {{"quantized", "True"},
                              {"channel_wise_quantize", "True"},
                              {"enable_float_output", "True"}});
    attrs->subgraphs = {SubgraphOf(layer)};
    const Bytes data = BytesOf(layer.data, false, layer.is_dynamic);
    std::vector<ValueId> inputs = layer.weights;
    inputs.insert(inputs.begin(), data.integers);
    inputs.insert(inputs.end(), {data.low, data.high});
    graph_.nodes.push_back({attrs, inputs, {layer.output}});
  }

  const Graph& original_;
  const Ranges& ranges_;
  const Snapshot& registry_;
  Graph graph_;                     // The original's values keep their numbers in it.
  std::vector<std::string> names_;  // Of the node or variable that each value comes from.
  std::vector<bool> is_real_;
  std::map<ValueId, Bytes> computed_;
  std::map<std::tuple<ValueId, bool, bool>, Bytes> converted_;
};

}  // namespace

std::vector<ValueId> CalibratedValues(const Layer& layer) {
  std::vector<ValueId> values;
  if (!layer.is_dynamic) values.push_back(layer.data);
  if (layer.addend) values.push_back(*layer.addend);
  if (layer.is_convolution) values.push_back(layer.output);
  return values;
}

Graph Rewrite(const Graph& graph, std::span<const Layer> layers, const Ranges& ranges,
              const Snapshot& registry) {
  std::vector<const Layer*> owners(graph.nodes.size());
  for (const Layer& layer : layers) {
    for (const size_t place : layer.nodes) owners[place] = &layer;
  }
  Int8Builder builder(graph, ranges, registry);
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    if (owners[place] == nullptr) {
      builder.AddOther(graph.nodes[place]);
    } else if (owners[place]->nodes.back() == place) {  // By now its addend exists too.
      builder.AddLayer(*owners[place]);
    }
  }
  return std::move(builder).Finish();
}

}  // namespace opreg::quantize
