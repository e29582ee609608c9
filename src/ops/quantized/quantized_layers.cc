// The quantised twins of float operators. Each takes the parameters of its twin.
#include <numeric>

#include "base/text.h"
#include "ops/common/flops.h"
#include "ops/common/quantized_layer.h"

namespace opreg::ops {
namespace {

// What a twin may have besides.
struct OutputParams {
  void Declare(Fields& fields) {
    calibration.Declare(fields);
    fields.Optional("enable_float_output", is_real, "Leave the output as float32.");
  }
  Calibration calibration;
  bool is_real = false;
};

// Reads one of the float operator's parameters, and leaves the rest to it.
template <typename T>
T Peek(const Layer& layer, std::string_view key, T value) {
  Fields(layer.attrs).Optional(key, value, "");
  return value;
}

void QuantizeAll(Layer& layer) {
  layer.quantized.resize(layer.tensors.size());
  std::iota(layer.quantized.begin(), layer.quantized.end(), 0);
}

void ReadOutputParams(Layer& layer) {
  OutputParams params;
  Fields fields(layer.attrs);
  params.Declare(fields);
  for (const Argument& argument : DocumentParams<OutputParams>()) layer.attrs.erase(argument.name);
  layer.calibration = params.calibration;
  if (params.calibration.is_given()) layer.output = Layer::kCalibrated;
  if (params.is_real) layer.output = Layer::kReal;
}

void ReadBias(Layer& layer) {
  if (!Peek(layer, "no_bias", false)) return;
  layer.tensors.pop_back();
  layer.quantized.pop_back();
}

void ReadActivation(Layer& layer) {
  const auto type = Peek<std::string>(layer, "act_type", "");
  Require(type == "relu", "act_type is ", Quoted(type), ", but only relu can be quantised");
}

void ReadPooling(Layer& layer) {
  if (const auto size = layer.attrs.extract("output_size")) {
    layer.op = "_contrib_AdaptiveAvgPooling2D";
    layer.attrs = {{size.key(), size.mapped()}};
  }
  const auto type = Peek<std::string>(layer, "pool_type", "max");
  Require(type == "max" || type == "avg", "pool_type is ", Quoted(type),
          ", but only max and avg can be quantised");
}

void ReadConcat(Layer& layer) {
  const auto count = Peek<int64_t>(layer, "num_args", 0);
  Require(count >= 1 && count <= kMaxArity / 3, "num_args is ", count, ", but must be from 1 to ",
          kMaxArity / 3);
  layer.tensors.clear();
  for (int64_t i = 0; i < count; ++i) layer.tensors.push_back(Str("arg", i));
  QuantizeAll(layer);
}

void ReadBatchNorm(Layer& layer) {
  ReadOutputParams(layer);
  Require(layer.calibration.is_given(), "it needs min_calib_range and max_calib_range");
}

// These fused operators also exist in float.
void ReadFused(Layer& layer) {
  const bool is_quantized = Peek(layer, "quantized", false);
  layer.attrs.erase("quantized");
  ReadOutputParams(layer);
  if (is_quantized) return;
  layer.quantized.clear();
  layer.output = Layer::kReal;
}

// A node's layer starts as `form`, and `read` adapts it to the node's attributes. `documented` are
// the parameters that the float operator lacks.
OpDef Define(Transaction& tx, std::string_view name, Layer form, void (*read)(Layer&) = nullptr,
             std::vector<Argument> documented = {}) {
  if (form.quantized.empty()) QuantizeAll(form);
  return DefineLayer(tx, name, Str(form.op, " on quantised tensors, with the same parameters."),
                     InputNamesOf(form), std::move(documented),
                     [form, read](const NodeAttrs& attrs) {
                       Layer layer = form;
                       layer.attrs = attrs.dict;
                       if (read != nullptr) read(layer);
                       return layer;
                     })
      .set(kLoweredTo, {form.op});
}

}  // namespace

void RegisterQuantizedLayers(Transaction& tx) {
  const Names data = {"data"};
  const Names weighted = {"data", "weight", "bias"};
  const Names pair = {"lhs", "rhs"};
  const std::vector<Argument> output_params = DocumentParams<OutputParams>();
  const auto same_integers = [](std::string op, Names tensors, int64_t quantized) {
    return Layer{.op = std::move(op),
                 .tensors = std::move(tensors),
                 .quantized = {quantized},
                 .output = Layer::kSameIntegers};
  };

  Define(tx, "_contrib_quantized_flatten", same_integers("Flatten", data, 0))
      .aliases({"_npx_quantized_flatten"});
  Define(tx, "_contrib_quantized_reshape", same_integers("Reshape", data, 0))
      .aliases({"quantized_reshape"});
  Define(tx, "_contrib_quantized_transpose", same_integers("transpose", data, 0))
      .aliases({"quantized_transpose"});
  Define(tx, "_npx_quantized_reshape", same_integers("_npx_reshape", data, 0));
  Define(tx, "_npx_quantized_transpose", same_integers("_np_transpose", data, 0));
  Define(tx, "_contrib_quantized_act", same_integers("Activation", data, 0), ReadActivation)
      .aliases({"_npx_quantized_act"});
  Define(tx, "_contrib_quantized_embedding", same_integers("Embedding", {"data", "weight"}, 1))
      .aliases({"_npx_quantized_embedding"});
  Define(tx, "_contrib_quantized_pooling",
         {.op = "Pooling", .tensors = data, .output = Layer::kSameRange}, ReadPooling)
      .aliases({"_npx_quantized_pooling"});
  Define(tx, "_contrib_quantized_concat",
         {.op = "Concat", .tensors = data, .output = Layer::kUnion}, ReadConcat);
  Define(tx, "_contrib_quantized_conv",
         {.op = "Convolution", .tensors = weighted, .output = Layer::kProduct}, ReadBias)
      .aliases({"_npx_quantized_conv"})
      .set(kFlops, FlopsOfLayer<>);
  Define(tx, "_contrib_quantized_fully_connected",
         {.op = "FullyConnected", .tensors = weighted, .output = Layer::kProduct}, ReadBias)
      .aliases({"_npx_quantized_fully_connected"})
      .set(kFlops, FlopsOfLayer<>);
  Define(tx, "_contrib_quantized_elemwise_add",
         {.op = "elemwise_add", .tensors = pair, .output = Layer::kSum}, ReadOutputParams,
         output_params)
      .aliases({"_npx_quantized_elemwise_add"});
  Define(tx, "_contrib_quantized_elemwise_mul",
         {.op = "elemwise_mul",
          .tensors = pair,
          .output = Layer::kProduct,
          .dtype = DType::kInt8,
          .truncates = true},
         ReadOutputParams, output_params)
      .aliases({"_npx_quantized_elemwise_mul"});
  Define(tx, "_contrib_quantized_batch_norm",
         {.op = "BatchNorm",
          .tensors = {"data", "gamma", "beta", "moving_mean", "moving_var"},
          .quantized = {0},
          .dtype = DType::kInt8},
         ReadBatchNorm, output_params)
      .auxiliary_inputs({3, 4});

  const auto define_fused = [&](std::string_view name, std::string op, Names tensors) {
    Define(tx, name,
           {.op = std::move(op),
            .tensors = std::move(tensors),
            .output = Layer::kMeasured,
            .dtype = DType::kInt8},
           ReadFused, output_params);
  };
  define_fused("_sg_mkldnn_selfatt_qk", "_contrib_interleaved_matmul_selfatt_qk", {"qkv"});
  define_fused("_sg_mkldnn_selfatt_valatt", "_contrib_interleaved_matmul_selfatt_valatt",
               {"qkv", "attention"});
  define_fused("_sg_onednn_selfatt_qk", "_opreg_selfatt_qk", {"qkv"});
  define_fused("_sg_onednn_selfatt_valatt", "_opreg_selfatt_valatt", {"attention", "qkv"});
  define_fused("_sg_onednn_batch_dot", "batch_dot", pair);
}

}  // namespace opreg::ops
