// What MXNet's oneDNN back end leaves in a saved graph: a convolution or a fully connected layer
// with what followed it, as a subgraph, in float or quantised.
#include <algorithm>

#include "graph/attr_text.h"
#include "ops/common/flops.h"
#include "ops/common/quantized_layer.h"

namespace opreg::ops {
namespace {

struct FusedParams {
  void Declare(Fields& fields) {
    fields.Optional("quantized", quantized, "The data is int8 or uint8.");
    calibration.Declare(fields);
    fields.Optional("enable_float_output", is_real, "Leave the output as float32.");
    fields.Ignored({"num_args", "with_relu"});  // The subgraph tells.
  }
  bool quantized = false;
  Calibration calibration;
  bool is_real = false;
};

struct ConvParams : FusedParams {
  void Declare(Fields& fields) {
    FusedParams::Declare(fields);
    fields.Optional("with_sum", with_sum, "The last tensor is added to the result.");
    fields.Optional("dedup_sum", sum_is_data, "What is added is the data itself.");
    fields.Ignored({"with_bn", "with_act", "with_postsum_act", "with_postsum_relu",
                    "weight_channelwise_scale"});
  }
  bool with_sum = false;
  bool sum_is_data = false;
};

struct DenseParams : FusedParams {
  void Declare(Fields& fields) {
    FusedParams::Declare(fields);
    fields.Optional("channel_wise_quantize", by_row, "The weight is float, and scaled row by row.");
    fields.Optional("with_sum", with_sum, "The last tensor is added to the result.");
    fields.Ignored({"with_eltwise"});
  }
  bool with_sum = false;
  std::optional<bool> by_row;
};

// Whether MXNet stores the result of this last node of a subgraph as uint8.
bool IsNeverNegative(const NodeAttrs& last) {
  const auto text = [&](std::string_view key) {
    const auto found = last.dict.find(key);
    return found == last.dict.end() ? std::string_view() : found->second;
  };
  constexpr std::string_view kFunctions[] = {"relu",      "sigmoid",  "softrelu",     "square",
                                             "sqrt",      "exp",      "abs",          "_npi_square",
                                             "_npi_sqrt", "_npi_exp", "_npi_absolute"};
  const std::string_view op = last.op->name;
  if (op == "clip") return ParseReal(text("a_min")) >= 0;
  if (op == "LeakyReLU") return text("act_type") == "leaky" && ParseReal(text("slope")) == 0;
  return std::count(std::begin(kFunctions), std::end(kFunctions),
                    op == "Activation" ? text("act_type") : op) > 0;
}

// What both kinds of layer share. Of the inputs, only the data is marked as quantised.
Layer ReadLayer(const NodeAttrs& attrs, const FusedParams& params) {
  Require(attrs.subgraphs.size() == 1, "it needs 1 subgraph, but has ", attrs.subgraphs.size());
  const Graph& subgraph = *attrs.subgraphs[0];
  Require(subgraph.outputs.size() == 1 && subgraph.variables.size() >= 2,
          "its subgraph must have one output, data and a weight, but has ", subgraph.outputs.size(),
          " outputs and ", subgraph.variables.size(), " inputs");
  Require(!subgraph.nodes.empty(), "its subgraph has no nodes");
  for (const Node& node : subgraph.nodes) {
    Require(node.attrs->subgraphs.empty(), "its subgraph must not have subgraphs");
  }
  Layer layer{.tensors = {"data", "weight"}, .calibration = params.calibration};
  for (size_t i = 2; i < subgraph.variables.size(); ++i) {
    layer.tensors.push_back(subgraph.values[subgraph.variables[i]].name);
  }
  if (!params.quantized) return layer;
  layer.quantized = {0};
  layer.dtype = IsNeverNegative(*subgraph.nodes.back().attrs) ? DType::kUint8 : DType::kInt8;
  if (params.is_real) return layer;
  layer.output = params.calibration.is_given() ? Layer::kCalibrated : Layer::kMeasured;
  return layer;
}

Layer ReadConv(const NodeAttrs& attrs) {
  const auto params = ParseParams<ConvParams>(attrs.dict);
  Layer layer = ReadLayer(attrs, params);
  if (!params.quantized) return layer;
  layer.rounded = {1};
  if (params.with_sum && !params.sum_is_data) {
    layer.quantized.push_back(std::ssize(layer.tensors) - 1);
  }
  return layer;
}

Layer ReadDense(const NodeAttrs& attrs) {
  const auto params = ParseParams<DenseParams>(attrs.dict);
  Layer layer = ReadLayer(attrs, params);
  if (!params.quantized) return layer;
  const int64_t addend = std::ssize(layer.tensors) - (params.with_sum ? 1 : 0);
  if (params.by_row == true) {
    layer.rounded = {1};
  } else {
    for (int64_t i = 1; i < std::max<int64_t>(addend, 2); ++i) layer.quantized.push_back(i);
    if (layer.output == Layer::kMeasured) layer.output = Layer::kProduct;
  }
  if (params.with_sum && !params.is_real) layer.quantized.push_back(addend);
  return layer;
}

}  // namespace

void RegisterFusedLayers(Transaction& tx) {
  DefineLayer(tx, "_sg_mkldnn_conv",
              "A convolution fused with batch norm, addition and activations, in float or int8.",
              {"data", "weight"}, DocumentParams<ConvParams>(), ReadConv)
      .set(kLoweredTo, {"Convolution"})
      .set(kFlops, FlopsOfLayer<>)
      .aliases({"_sg_onednn_conv"});
  DefineLayer(tx, "_sg_mkldnn_fully_connected",
              "A fully connected layer fused with an activation and an addition, in float or int8.",
              {"data", "weight"}, DocumentParams<DenseParams>(), ReadDense)
      .set(kLoweredTo, {"FullyConnected"})
      .set(kFlops, FlopsOfLayer<>)
      .aliases({"_sg_onednn_fully_connected"});
}

}  // namespace opreg::ops
