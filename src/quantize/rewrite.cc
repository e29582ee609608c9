#include "quantize/rewrite.h"

#include <algorithm>
#include <utility>

#include "format/array_file.h"
#include "format/validate.h"
#include "opreg/rewriter.h"
#include "quantize/weights.h"

namespace opreg::quantize {
namespace {

class Int8Builder {
 public:
  Int8Builder(const Network& network, const Calibration& calibration, const Scheme& scheme)
      : network_(network),
        calibration_(calibration),
        scheme_(scheme),
        graph_(network.graph),
        names_(graph_.values.size()) {
    for (const ValueId id : graph_.variables) taken_.insert(names_[id] = graph_.values[id].name);
    for (const Node& node : std::exchange(graph_.nodes, {})) {
      for (const ValueId id : node.outputs) names_[id] = node.attrs->name;
    }
  }

  void Keep(const Node& node) { graph_.nodes.push_back(node); }

  void AddLayer(const Layer& layer) {
    if (layer.kind == Layer::kConvolution) AddConvolution(layer);
    if (layer.kind == Layer::kFullyConnected) AddFullyConnected(layer);
    if (layer.kind == Layer::kEmbedding) AddEmbedding(layer);
  }

  void AddTwin(const Node& node) {
    std::vector<ValueId> inputs;
    inputs.reserve(node.inputs.size());
    std::vector<Bytes> operands;
    for (const ValueId id : node.inputs) {
      inputs.push_back(operands.emplace_back(BytesOf({id})).integers);
    }
    const std::string_view op = QuantizedTwinOf({network_.inferred, node});
    AddComputed(Attrs(op, "quantized_" + node.attrs->name, node.attrs->dict), inputs, operands,
                node.outputs[0]);
  }

  Graph Finish(std::vector<ValueId> outputs) && {
    graph_.outputs = std::move(outputs);
    RemoveUnused(graph_);
    return Validate(graph_, network_.registry);
  }

 private:
  // A value in 8 bits.
  struct Bytes {
    ValueId integers;
    ValueId low;
    ValueId high;
  };

  std::shared_ptr<NodeAttrs> Attrs(std::string_view op, std::string name, AttrDict dict) const {
    auto attrs = std::make_shared<NodeAttrs>();
    attrs->op = network_.registry.FindOp(op);
    attrs->name = std::move(name);
    attrs->dict = std::move(dict);
    return attrs;
  }

  const Node& FirstNodeOf(const Layer& layer) const { return network_.graph.nodes[layer.nodes[0]]; }

  static void SetRange(AttrDict& dict, float bound, bool is_signed) {
    dict["min_calib_range"] = Str(is_signed ? -bound : 0);
    dict["max_calib_range"] = Str(bound);
  }

  ValueId Emit(std::shared_ptr<NodeAttrs> attrs, std::vector<ValueId> inputs,
               std::optional<ValueId> output = {}) {
    if (!output) output = graph_.Add({});
    graph_.nodes.push_back({std::move(attrs), std::move(inputs), {*output}});
    return *output;
  }

  Bytes EmitBytes(std::shared_ptr<NodeAttrs> attrs, std::vector<ValueId> inputs) {
    const Bytes bytes{graph_.Add({}), graph_.Add({}), graph_.Add({})};
    graph_.nodes.push_back(
        {std::move(attrs), std::move(inputs), {bytes.integers, bytes.low, bytes.high}});
    return bytes;
  }

  // Equal arrays are stored once, so layers that shared a weight still do.
  template <typename T>
  ValueId AddArray(std::string name, const Shape& shape, const std::vector<T>& elements) {
    const std::string_view bytes(reinterpret_cast<const char*>(elements.data()),
                                 elements.size() * sizeof(T));
    const auto [found, is_new] = arrays_.try_emplace(Digest::Of(bytes).Then(Str(shape)));
    if (!is_new) return found->second;
    while (!taken_.insert(name).second) name += '_';
    graph_.variables.push_back(graph_.Add({shape, kDTypeOf<T>, CopyConstant(bytes), name}));
    return found->second = graph_.variables.back();
  }

  // Nothing if they are all 1.
  std::optional<ValueId> AddFactors(Channels channels, bool inverts) {
    std::vector<float> factors = scheme_.encodings.at(channels).factors;
    if (std::ranges::count(factors, 1) == std::ssize(factors)) return std::nullopt;
    for (float& factor : factors) factor = inverts ? 1 / factor : factor;
    const int rank = network_.inferred.values[channels.value].shape.rank();
    return AddArray(names_[channels.value] + (inverts ? "_inverse_factors" : "_factors"),
                    Shape::OfRank(rank, 1).With(channels.axis, std::ssize(factors)), factors);
  }

  // A node that computes `output` in 8 bits. The bounds of its operands follow its inputs. The real
  // value is made of it too, and is dropped later if nothing reads it.
  void AddComputed(std::shared_ptr<NodeAttrs> attrs, std::vector<ValueId> inputs,
                   const std::vector<Bytes>& operands, ValueId output) {
    for (const Bytes& operand : operands) inputs.insert(inputs.end(), {operand.low, operand.high});
    const Bytes bytes = EmitBytes(std::move(attrs), std::move(inputs));
    bytes_[{{output}, scheme_.encodings.at({output}).is_signed}] = bytes;
    const std::vector<ValueId> ranged = {bytes.integers, bytes.low, bytes.high};
    if (const std::optional<ValueId> inverses = AddFactors({output}, true)) {
      const ValueId real = Emit(Attrs("_contrib_dequantize", names_[output] + "_real", {}), ranged);
      Emit(Attrs("broadcast_mul", names_[output], {}), {real, *inverses}, output);
    } else {
      Emit(Attrs("_contrib_dequantize", names_[output], {}), ranged, output);
    }
  }

  Bytes BytesOf(Channels channels, bool must_be_signed = false, bool is_dynamic = false) {
    const Encoding& encoding = scheme_.encodings.at(channels);
    const bool is_signed = encoding.is_signed || must_be_signed || is_dynamic;
    if (const auto found = bytes_.find({channels, is_signed}); found != bytes_.end()) {
      return found->second;
    }
    const std::string& name = names_[channels.value];
    ValueId real = channels.value;
    if (const std::optional<ValueId> factors = AddFactors(channels, false)) {
      real = Emit(Attrs("broadcast_mul", name + "_equalized", {}), {real, *factors});
    }
    AttrDict dict = {{"out_type", is_signed ? "int8" : "uint8"}};
    if (!is_dynamic) SetRange(dict, encoding.bound, is_signed);
    const auto attrs = Attrs("_contrib_quantize_v2", Str(name, "_to_", dict["out_type"]), dict);
    return bytes_[{channels, is_signed}] = EmitBytes(attrs, {real});
  }

  // The inputs of a fused node that follow its data. It scales by rows only a float weight, so the
  // file has that as a product of int8 and float32.
  std::vector<ValueId> AddWeightAndBias(const Layer& layer, std::span<const float> output_factors) {
    const Value& weight = network_.graph.values[layer.weight];
    const RoundedWeights rounded =
        RoundWeights(layer, weight, scheme_.encodings.at(layer.data).factors,
                     calibration_.at(layer.data).means, output_factors);
    const Shape rows = Shape::OfRank(weight.shape.rank(), 1).With(0, weight.shape[0]);
    const ValueId integers = AddArray(layer.name + "_int8_weight", weight.shape, rounded.integers);
    const ValueId scales = AddArray(layer.name + "_scale_weight", rows, rounded.scales);
    const auto [product, is_new] = products_.try_emplace({integers, scales});
    if (is_new) {
      const ValueId reals =
          Emit(Attrs("Cast", layer.name + "_cast", {{"dtype", "float32"}}), {integers});
      product->second = Emit(Attrs("broadcast_mul", layer.name + "_scaled", {}), {reals, scales});
    }
    return {product->second, AddArray(layer.name + "_int8_bias", {rows[0]}, rounded.bias)};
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
    const NodeAttrs& first = *FirstNodeOf(layer).attrs;
    AttrDict dict = first.dict;
    dict["no_bias"] = "False";
    apply(first.op->name, dict, {variable("data"), variable("weight"), variable("bias")});
    if (layer.slope != 1) {
      apply("LeakyReLU", {{"act_type", "leaky"}, {"slope", Str(layer.slope)}}, inner->outputs);
    }
    if (layer.addend) apply("elemwise_add", {}, {inner->outputs[0], variable("addend")});
    // The range of the output is the ceiling.
    if (layer.is_rectified) apply("Activation", {{"act_type", "relu"}}, inner->outputs);
    return inner;
  }

  void AddConvolution(const Layer& layer) {
    const Encoding& output = scheme_.encodings.at({layer.output});
    const auto attrs = Attrs("_sg_mkldnn_conv", "quantized_" + layer.name, {{"quantized", "true"}});
    attrs->subgraphs = {SubgraphOf(layer)};
    SetRange(attrs->dict, output.bound, output.is_signed);
    if (layer.slope != 1) attrs->dict["with_act"] = "true";
    if (layer.is_rectified) attrs->dict[layer.addend ? "with_postsum_act" : "with_act"] = "true";
    std::vector<Bytes> operands = {BytesOf(layer.data)};
    std::vector<ValueId> inputs = AddWeightAndBias(layer, output.factors);
    inputs.insert(inputs.begin(), operands[0].integers);
    if (layer.addend) {
      attrs->dict["with_sum"] = "true";
      // MXNet computes a sum in the dtype of its addend.
      inputs.push_back(operands.emplace_back(BytesOf({*layer.addend}, output.is_signed)).integers);
    }
    AddComputed(attrs, inputs, operands, layer.output);
  }

  void AddFullyConnected(const Layer& layer) {
    const auto attrs = Attrs("_sg_mkldnn_fully_connected", layer.name,
                             {{"quantized", "True"},
                              {"channel_wise_quantize", "True"},
                              {"enable_float_output", "True"}});
    attrs->subgraphs = {SubgraphOf(layer)};
    const Bytes data = BytesOf(layer.data, false, layer.is_dynamic);
    std::vector<ValueId> inputs = AddWeightAndBias(layer, {});
    inputs.insert(inputs.begin(), data.integers);
    inputs.insert(inputs.end(), {data.low, data.high});
    Emit(attrs, inputs, layer.output);
  }

  // Rows and their scales are looked up apart, so the table is never widened.
  void AddEmbedding(const Layer& layer) {
    const Value& table = network_.graph.values[layer.weight];
    const RoundedWeights rounded = RoundTable(table);
    const auto look_up = [&](const char* suffix, int64_t width, const auto& elements) {
      const ValueId array =
          AddArray(Str(layer.name, suffix, "_weight"), table.shape.With(1, width), elements);
      const AttrDict dict = {{"input_dim", Str(table.shape[0])},
                             {"output_dim", Str(width)},
                             {"dtype", Str(graph_.values[array].dtype)}};
      return Emit(Attrs("Embedding", layer.name + suffix, dict), {layer.data.value, array});
    };
    const ValueId reals = Emit(Attrs("Cast", layer.name + "_cast", {{"dtype", "float32"}}),
                               {look_up("_int8", table.shape[1], rounded.integers)});
    Emit(Attrs("broadcast_mul", layer.name, {}), {reals, look_up("_scale", 1, rounded.scales)},
         layer.output);
  }

  const Network& network_;
  const Calibration& calibration_;
  const Scheme& scheme_;
  Graph graph_;
  std::vector<std::string> names_;  // Of the node or variable that each original value comes from.
  NameSet taken_;                   // By variables.
  std::map<std::pair<Channels, bool>, Bytes> bytes_;  // By whether they are signed.
  std::map<Digest, ValueId> arrays_;
  std::map<std::pair<ValueId, ValueId>, ValueId> products_;
};

}  // namespace

Graph Rewrite(const Network& network, const Calibration& calibration, const Scheme& scheme,
              std::vector<ValueId> outputs) {
  const std::vector<Node>& nodes = network.graph.nodes;
  std::vector<const Layer*> owners(nodes.size());
  for (const Layer* layer : scheme.layers) {
    for (const size_t place : layer->nodes) owners[place] = layer;
  }
  Int8Builder builder(network, calibration, scheme);
  for (size_t place = 0; place < nodes.size(); ++place) {
    if (scheme.has_twin[place]) {
      builder.AddTwin(nodes[place]);
    } else if (owners[place] == nullptr) {
      builder.Keep(nodes[place]);
    } else if (owners[place]->nodes.back() == place) {  // By now its addend exists too.
      builder.AddLayer(*owners[place]);
    }
  }
  return std::move(builder).Finish(std::move(outputs));
}

}  // namespace opreg::quantize
