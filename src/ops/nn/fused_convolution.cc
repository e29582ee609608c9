// "_opreg_conv": a convolution together with the elementwise work that follows it.
#include "opreg/primitive.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/nn/activation_params.h"
#include "ops/nn/convolution.h"
#include "ops/quantized/arithmetic.h"

namespace opreg::ops {
namespace {

using P = FusedConvParams;

void InferFusedConv(ShapeInference& shapes) {
  const auto& p = shapes.params<P>();
  const int rank = p.window.axes() + 2;
  RequireRank(shapes, P::kData, rank, rank);
  RequireRank(shapes, P::kWeight, rank, rank);
  const Shape data = shapes.in(P::kData);
  const int64_t channels = p.input_layout.Channels(data);
  const int64_t filters = shapes.in(P::kWeight)[0];
  Require(channels > 0 && channels % p.num_group == 0 && filters % p.num_group == 0, channels,
          " channels and ", filters, " filters do not divide into ", p.num_group, " groups");
  shapes.set_in(P::kWeight, Shape{filters, channels / p.num_group}.Append(Shape(p.window.kernel)));
  shapes.set_in(P::kScale, {filters});
  shapes.set_in(P::kShift, {filters});
  shapes.set_out(0,
                 p.output_layout.Compose(data[0], filters,
                                         ConvolvedExtents(p.window, p.input_layout.Spatial(data))));
  if (p.residual) shapes.set_in(P::kResidual, shapes.out());
  if (!p.quantized) return;
  for (const int from_end : {1, 2}) shapes.set_in(shapes.num_inputs() - from_end, {1});
  Require(shapes.in(P::kWeight).size(1, rank) <= P::kMostQuantizedTerms,
          "a quantised filter may have at most ", P::kMostQuantizedTerms, " elements");
}

void InferQuantizedConvTypes(TypeInference& types) {
  const auto& p = types.params<P>();
  const auto require = [&](const char* what, DType dtype, bool may_be_real) {
    Require(dtype == DType::kUnknown || IsByte(dtype) || (may_be_real && dtype == DType::kFloat32),
            "its ", what, " must be int8 or uint8", may_be_real ? " or float32" : "", ", but is ",
            dtype);
  };
  require("data", types.in(P::kData), false);
  require("output", p.dtype, true);
  types.set_in(P::kWeight, DType::kInt8);
  for (int input = P::kScale; input < types.num_inputs(); ++input) {
    if (p.residual && input == P::kResidual) {
      require("residual", types.in(input), true);
    } else {
      types.set_in(input, DType::kFloat32);
    }
  }
  types.set_out(0, p.dtype);
}

Names InputsOfFusedConv(const NodeAttrs& attrs) {
  Names names = {"data", "weight", "scale", "shift"};
  if (attrs.params<P>().residual) names.emplace_back("residual");
  if (attrs.params<P>().quantized) names.insert(names.end(), {"residual_unit", "bound"});
  return names;
}

void InferFusedConvTypes(TypeInference& types) {
  if (types.params<P>().quantized) return InferQuantizedConvTypes(types);
  for (int input = 0; input < types.num_inputs(); ++input) {
    if (input == P::kScale || input == P::kShift) {
      types.set_in(input, DType::kFloat32);
    } else {
      types.Unify(input, 0);
    }
  }
}

ConvolutionDesc DescribeFusedConv(const NodeView& node) {
  const auto& p = node.params<P>();
  return {.window = p.window,
          .groups = p.num_group,
          .input_layout = p.input_layout,
          .output_layout = p.output_layout,
          .weight_layout = {},
          .shift = P::kShift,
          .scale = P::kScale,
          .residual = p.residual ? std::optional<int>(P::kResidual) : std::nullopt,
          .activation = p.activation,
          .is_rectified = p.rectified,
          .levels = p.quantized ? std::optional(p.levels) : std::nullopt};
}

Kernel BuildFusedConv(KernelSetup& setup) {
  const auto& p = setup.params<P>();
  if (p.quantized) return BuildQuantizedConv(setup);
  const auto conv = ConvGeometry::Of(setup, p.window, p.num_group, p.input_layout, p.output_layout);
  const ImageIndex weights(setup.in(P::kWeight).shape, Layout());
  const FusedActivation activation = p.activation;
  return ForEach(setup.out().shape.size(), weights.channels * weights.pixels,
                 [=] OPREG_HD(int64_t i, const float* data, const float* weight, const float* scale,
                              const float* shift, const float* residual, float* y) {
                   const ImageIndex::Place at = conv.output.Locate(i);
                   y[i] = activation(conv.Sum(data, weight, weights, at) * scale[at.channel] +
                                     shift[at.channel] + (residual ? residual[i] : 0));
                 });
}

// The steps of the formula are in a fixed order, so one can be added only after the last one there.
std::optional<ValueId> Absorb(Rewriter& rewriter, const Node& conv, const Epilogue& epilogue,
                              const std::vector<ValueId>& operands) {
  P p = conv.attrs->params<P>();
  if (p.quantized || p.activation != FusedActivation() ||
      (p.residual && epilogue.kind != Epilogue::kActivation))
    return std::nullopt;
  std::vector<ValueId> inputs = conv.inputs;
  p.activation = epilogue.activation;
  if (epilogue.kind == Epilogue::kScaleShift) {
    if (p.output_layout.channels_last()) return std::nullopt;
    inputs[P::kScale] = rewriter.Emit("elemwise_mul", {}, {inputs[P::kScale], operands[0]});
    const ValueId scaled = rewriter.Emit("elemwise_mul", {}, {inputs[P::kShift], operands[0]});
    inputs[P::kShift] = rewriter.Emit("elemwise_add", {}, {scaled, operands[1]});
  } else if (epilogue.kind == Epilogue::kAdd) {
    inputs.push_back(operands[0]);
    p.residual = true;
  }
  return rewriter.Emit(WithParams(*conv.attrs, std::move(p)), inputs).at(0);
}

std::optional<ChannelsLast> ToChannelsLast(const NodeView& node) {
  P p = node.params<P>();
  if (p.input_layout.channels_last() || p.output_layout.channels_last()) return std::nullopt;
  // So few channels would leave most of a vector empty, and the pixels of a row fill it.
  constexpr int64_t kMostPlanarChannels = 4;
  const bool stays_narrow =
      !p.quantized && p.window.stride.back() <= 2 &&
      std::max(node.in(P::kData).shape[1], node.out().shape[1]) <= kMostPlanarChannels;
  ChannelsLast way{.inputs = {P::kData}, .preferred = !stays_narrow};
  p.output_layout = Layout::WithChannelsLast(node.out().shape.rank());
  if (p.residual) way.inputs.push_back(P::kResidual);
  // A first layer copies its input to pad it anyway, and can transpose it on the way.
  if (p.num_group == 1 && node.in(P::kData).shape[1] <= kMostPlanarChannels) {
    way.params_for_planar_input = p;
  }
  p.input_layout = p.output_layout;
  way.params = std::move(p);
  return way;
}

}  // namespace

void FusedConvParams::Declare(Fields& fields) {
  fields.Required("kernel", window.kernel, "The extents of a filter.").AtLeast(1);
  window.DeclareStrideAndPad(fields);
  window.DeclareDilate(fields);
  fields.Optional("num_group", num_group, "Groups of channels that do not mix.").AtLeast(1);
  fields.Optional("residual", residual, "Whether there is a residual to add.");
  fields.Optional("rectified", rectified, "A hint that the data comes from a relu.");
  DeclareActivation(fields, activation);
  input_layout.Declare(fields, "input_layout");
  output_layout.Declare(fields, "output_layout");
  fields.Optional("quantized", quantized, "The data is int8 or uint8, and the weight int8.");
  fields.Optional("dtype", dtype, "Of the output, if it is quantised: int8, uint8 or float32.");
  fields.Optional("levels", levels, "What the bound becomes in an 8-bit output.");
}

void FusedConvParams::Check() {
  window.Complete();
  Require(!quantized || !activation.is_hard_swish, "a quantised convolution has no hard swish");
}

ValueId EmitFusedConv(Rewriter& rewriter, const WindowParams& window, int64_t groups, ValueId data,
                      ValueId weight, std::optional<ValueId> bias) {
  P p;
  p.window = window;
  p.num_group = groups;
  const int64_t filters = rewriter.shape(weight)[0];
  const ValueId scale = rewriter.Filled(filters, 1);
  const ValueId shift = bias ? rewriter.Cast(*bias, DType::kFloat32) : rewriter.Filled(filters, 0);
  return rewriter.EmitTyped("_opreg_conv", p, {data, weight, scale, shift});
}

void RegisterFusedConvolution(Transaction& tx) {
  OpDef(tx, "_opreg_conv",
        "activation(convolve(data, weight) * scale + shift + residual), in float32 or int8.")
      .inputs({"data", "weight", "scale", "shift", "residual", "residual_unit", "bound"},
              FNames(InputsOfFusedConv))
      .params<P>()
      .forward_shapes(InferFusedConv)
      .types(InferFusedConvTypes)
      .primitive(DescribeFusedConv)
      .set(kInplaceInputs,
           [](const NodeAttrs& attrs) {  // A kernel for groups may go over its output twice.
             const auto& p = attrs.params<P>();
             return p.num_group == 1 && p.residual ? std::vector<int>{P::kResidual}
                                                   : std::vector<int>();
           })
      .set(kAbsorb, Absorb)
      .set(kChannelsLast, OfAnyRank(ToChannelsLast))
      .set(kFitsAnySize, true)
      .set(kFlops, FlopsOfLayer<>)
      .kernel(BuildFusedConv, [](const NodeView& node) {
        return node.params<P>().quantized || node.is_all(DType::kFloat32);
      });
}

}  // namespace opreg::ops
