#include "ops/nn/convolution.h"

#include "opreg/primitive.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

void InferConvolution(ShapeInference& shapes) {
  const auto& p = shapes.params<ConvolutionParams>();
  const int rank = p.window.axes() + 2;
  RequireRank(shapes, 0, rank, rank);
  shapes.set_in(0, Shape::OfRank(rank));
  const Shape data = shapes.in(0);
  const int64_t channels = p.layout.Channels(data);
  Require(channels == kUnknownExtent || (channels > 0 && channels % p.num_group == 0),
          "the input's ", channels, " channels do not divide into ", p.num_group, " groups");
  shapes.set_in(1, p.layout.Compose(p.num_filter, channels < 0 ? channels : channels / p.num_group,
                                    Shape(p.window.kernel)));
  if (!p.no_bias) shapes.set_in(2, {p.num_filter});
  shapes.set_out(0, p.layout.Compose(data[0], p.num_filter,
                                     ConvolvedExtents(p.window, p.layout.Spatial(data))));

  // Backwards, for recurrent states. Only a stride of 1 loses no information.
  Shape spatial = p.layout.Spatial(shapes.out());
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    const Slide slide = p.window.Along(axis, 0);
    const int64_t in = spatial[axis] + slide.reach() - 1 - 2 * slide.pad;
    spatial[axis] = spatial[axis] > 0 && slide.stride == 1 && in > 0 ? in : kUnknownExtent;
  }
  const int64_t per_group = p.layout.Channels(shapes.in(1));
  shapes.set_in(0, p.layout.Compose(shapes.out()[0],
                                    per_group < 0 ? per_group : per_group * p.num_group, spatial));
}

template <typename T>
Kernel BuildConvolution(KernelSetup& setup) {
  const auto& p = setup.params<ConvolutionParams>();
  const auto conv = ConvGeometry::Of(setup, p.window, p.num_group, p.layout, p.layout);
  const ImageIndex weights(setup.in(1).shape, p.layout);
  return ForEach(setup.out().shape.size(), weights.channels * weights.pixels,
                 [=] OPREG_HD(int64_t i, const T* data, const T* weight, const T* bias, T* y) {
                   const ImageIndex::Place at = conv.output.Locate(i);
                   y[i] = conv.Sum(data, weight, weights, at) + (bias ? bias[at.channel] : 0);
                 });
}

ConvolutionDesc DescribeConvolution(const NodeView& node) {
  const auto& p = node.params<ConvolutionParams>();
  return {p.window, p.num_group, p.layout,
          p.layout, p.layout,    p.no_bias ? std::nullopt : std::optional(2)};
}

std::optional<ValueId> LowerConvolution(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<ConvolutionParams>();
  // float16 gets this far only if a GPU has accepted it.
  const NodeView view = rewriter.View(node);
  if (!view.is_all(DType::kFloat32) && !view.is_all(DType::kFloat16)) return std::nullopt;
  const auto planar = [&](ValueId id) {
    return p.layout.channels_last() ? rewriter.MoveAxis(id, -1, 1) : id;
  };
  const ValueId data = planar(node.inputs[0]);
  const ValueId weight = planar(node.inputs[1]);
  const ValueId output = EmitFusedConv(rewriter, p.window, p.num_group, data, weight,
                                       p.no_bias ? std::nullopt : std::optional(node.inputs[2]));
  return p.layout.channels_last() ? rewriter.MoveAxis(output, 1, -1) : output;
}

OpDef DefineConvolution(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "weight", "bias"}, CountOf(&ConvolutionParams::num_inputs))
      .params<ConvolutionParams>()
      .shapes(InferConvolution)
      .types(AllFloats)
      .set(kLower, LowerConvolution)
      .set(kLoweredTo, {"_opreg_conv"})
      .set(kFitsAnySize, true)
      .set(kFlops, FlopsOfLayer<>)
      .primitive(DescribeConvolution)
      .real_kernel(BuildConvolution<float>, BuildConvolution<double>);
}

}  // namespace

void ConvolutionParams::Declare(Fields& fields) {
  fields.Required("kernel", window.kernel, "The extents of a filter.").AtLeast(1);
  window.DeclareStrideAndPad(fields);
  window.DeclareDilate(fields);
  fields.Required("num_filter", num_filter, "The number of output channels.").AtLeast(1);
  fields.Optional("num_group", num_group, "Groups of channels that do not mix.").AtLeast(1);
  fields.Optional("no_bias", no_bias, "Whether the bias is left out.");
  layout.Declare(fields);
  fields.Ignored({"workspace", "cudnn_tune", "cudnn_off"});
}

void ConvolutionParams::Check() {
  window.Complete();
  Require(num_filter % num_group == 0, num_filter, " filters do not divide into ", num_group,
          " groups");
}

Shape ConvolvedExtents(const WindowParams& window, const Shape& in) {
  Shape out = in;
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (in[axis] == kUnknownExtent) continue;
    const Slide slide = window.Along(axis, in[axis]);
    const int64_t room = slide.in + 2 * slide.pad - slide.reach();
    Require(room >= 0 && slide.in > 0, "kernel ", window.kernel, " with dilation ", window.dilate,
            " is larger than the input ", in, " with padding ", window.pad);
    out[axis] = room / slide.stride + 1;
  }
  return out;
}

ConvGeometry ConvGeometry::Of(const NodeView& node, const WindowParams& window, int64_t groups,
                              Layout input_layout, Layout output_layout) {
  const Shape& in = node.in(0).shape;
  const Shape& out = node.out().shape;
  return {in[0], groups, window.Over(input_layout.Spatial(in), output_layout.Spatial(out)),
          ImageIndex(in, input_layout), ImageIndex(out, output_layout)};
}

void RegisterConvolution(Transaction& tx) {
  DefineConvolution(tx, "Convolution", "Convolution over one, two or three axes.")
      .aliases({"_npx_convolution"});
  DefineConvolution(tx, "Convolution_v1", "The older name of Convolution.");
}

}  // namespace opreg::ops
