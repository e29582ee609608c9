#include "ops/nn/deconvolution.h"

#include <algorithm>

#include "opreg/backend.h"
#include "opreg/primitive.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/nn/convolution.h"
#include "ops/nn/scale_shift.h"

namespace opreg::ops {
namespace {

struct DeconvolutionParams : ConvolutionParams {
  DeconvolutionParams() { no_bias = true; }
  void Declare(Fields& fields) {
    ConvolutionParams::Declare(fields);
    fields.Optional("adj", adj, "Further outputs at the far end of each axis.").AtLeast(0);
    fields.Optional("target_shape", target, "The output's extents. Replaces pad and adj.")
        .AtLeast(0);
  }
  void Check() {
    ConvolutionParams::Check();
    const auto is_zero = [](const Ints& values) {
      return std::all_of(values.begin(), values.end(), [](int64_t v) { return v == 0; });
    };
    if (is_zero(adj)) adj.assign(window.axes(), 0);
    if (is_zero(target)) target.clear();
    Require(adj.size() == window.kernel.size(), "adj ", adj, " does not fit kernel ",
            window.kernel);
    Require(target.empty() || target.size() == window.kernel.size(), "target_shape ", target,
            " does not fit kernel ", window.kernel);
  }

  Ints adj;
  Ints target;
};

struct Spread {
  WindowParams window;  // With the padding that target_shape implies.
  Shape out;
};

Spread SpreadOver(const DeconvolutionParams& p, const Shape& in) {
  Spread spread{p.window, in};
  for (int axis = 0; axis < in.rank(); ++axis) {
    const Slide slide = p.window.Along(axis, 0);
    const int64_t full = slide.stride * (in[axis] - 1) + slide.reach();
    Require(in[axis] > 0 && full <= kMaxExtent, "the input ", in, " is empty or spreads too far");
    spread.out[axis] = p.target.empty() ? full - 2 * slide.pad + p.adj[axis] : p.target[axis];
    Require(spread.out[axis] > 0, "padding ", p.window.pad, " leaves no output of the input ", in);
    if (p.target.empty()) continue;
    Require(p.target[axis] <= full, "target_shape ", p.target, " is beyond what the input ", in,
            " reaches");
    spread.window.pad[axis] = (full - p.target[axis] + 1) / 2;
  }
  return spread;
}

void InferDeconvolution(ShapeInference& shapes) {
  const auto& p = shapes.params<DeconvolutionParams>();
  RequireRank(shapes, 0, p.window.axes() + 2, p.window.axes() + 2);
  const Shape data = shapes.in(0);
  if (!data.is_known()) return;
  const int64_t channels = p.layout.Channels(data);
  Require(channels > 0 && channels % p.num_group == 0, "the input's ", channels,
          " channels do not divide into ", p.num_group, " groups");
  shapes.set_in(1, p.layout.Compose(channels, p.num_filter / p.num_group, Shape(p.window.kernel)));
  if (!p.no_bias) shapes.set_in(2, {p.num_filter});
  shapes.set_out(
      0, p.layout.Compose(data[0], p.num_filter, SpreadOver(p, p.layout.Spatial(data)).out));
}

template <typename T>
Kernel BuildDeconvolution(KernelSetup& setup) {
  const auto& p = setup.params<DeconvolutionParams>();
  const Shape in = p.layout.Spatial(setup.in(0).shape);
  const Spread spread = SpreadOver(p, in);
  const Window window = spread.window.Over(spread.out, in);
  const ImageIndex input(setup.in(0).shape, p.layout);
  const ImageIndex weights(setup.in(1).shape, p.layout);
  const ImageIndex output(setup.out().shape, p.layout);
  const int64_t depth = input.channels / p.num_group;
  return ForEach(setup.out().shape.size(), depth * window.taps(),
                 [=] OPREG_HD(int64_t i, const T* data, const T* weight, const T* bias, T* y) {
                   const ImageIndex::Place at = output.Locate(i);
                   const int64_t first = at.channel / weights.channels * depth;
                   const int64_t filter = at.channel % weights.channels;
                   T sum = bias ? bias[at.channel] : 0;
                   ForEachCover(window, at.pixel, [&](int64_t pixel, int64_t tap) {
                     for (int64_t c = first; c < first + depth; ++c) {
                       sum += data[input(at.item, c, pixel)] * weight[weights(c, filter, tap)];
                     }
                   });
                   y[i] = sum;
                 });
}

Shape InferOverlapAdd(const ShapeInference& shapes) {
  const auto& p = shapes.params<OverlapAddParams>();
  RequireRank(shapes, 0, p.window.axes() + 2, p.window.axes() + 2);
  RequireRank(shapes, 1, 1, 1);
  const Shape patches = shapes.in(0);
  const int64_t channels = shapes.in(1)[0];
  Require(p.layout.Channels(patches) == CheckedProduct({channels, Shape(p.window.kernel).size()}),
          "patches of shape ", patches, " do not fit kernel ", p.window.kernel);
  return p.layout.Compose(patches[0], channels, Shape(p.size));
}

Kernel BuildOverlapAdd(KernelSetup& setup) {
  const auto& p = setup.params<OverlapAddParams>();
  const Window window = p.window.Over(Shape(p.size), p.layout.Spatial(setup.in(0).shape));
  const ImageIndex input(setup.in(0).shape, p.layout);
  const ImageIndex output(setup.out().shape, p.layout);
  return ForEach(setup.out().shape[0] * output.pixels, input.channels,
                 [=] OPREG_HD(int64_t i, const float* patches, const float* bias, float* y) {
                   const int64_t item = i / output.pixels;
                   y += output(item, 0, i % output.pixels);
                   for (int64_t c = 0; c < output.channels; ++c) y[output(0, c, 0)] = bias[c];
                   ForEachCover(window, i % output.pixels, [&](int64_t pixel, int64_t tap) {
                     const float* patch = patches + input(item, tap * output.channels, pixel);
                     for (int64_t c = 0; c < output.channels; ++c) {
                       y[output(0, c, 0)] += patch[input(0, c, 0)];
                     }
                   });
                 });
}

ConvolutionDesc DescribeDeconvolution(const NodeView& node) {
  const auto& p = node.params<DeconvolutionParams>();
  return {.window = SpreadOver(p, p.layout.Spatial(node.in(0).shape)).window,
          .groups = p.num_group,
          .input_layout = p.layout,
          .output_layout = p.layout,
          .weight_layout = p.layout,
          .shift = p.no_bias ? std::nullopt : std::optional(2),
          .is_transposed = true};
}

// For a back end that deconvolves by itself. As a node of its own, the bias can take in the
// activation after it.
std::optional<ValueId> SplitOffBias(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<DeconvolutionParams>();
  if (p.no_bias || rewriter.dtype(node.outputs[0]) == DType::kFloat64) return std::nullopt;
  const auto attrs = ChangeAttrs(rewriter.context().registry, *node.attrs, {{"no_bias", "True"}});
  const ValueId unbiased = rewriter.Emit(attrs, {node.inputs[0], node.inputs[1]}).at(0);
  const ValueId ones = rewriter.Filled(p.num_filter, 1);
  return EmitScaleShift(rewriter, {p.layout.channels_last() ? -1 : 1, {}}, unbiased, ones,
                        rewriter.Cast(node.inputs[2], DType::kFloat32));
}

// The extents of the patches that a convolution is to compute. Those of the kernel come from one
// pixel each, and overlap. Those of the stride come from several and do not, so they are less to
// write and suit Winograd's method; but there are more of them, around the edge.
Ints ChoosePatch(const WindowParams& window, const Shape& in) {
  constexpr double kMostGrowth = 1.2;
  double growth = 1;
  for (int axis = 0; axis < window.axes(); ++axis) {
    const Slide slide = window.Along(axis, in[axis]);
    if (slide.dilate != 1 || slide.kernel % slide.stride != 0) return window.kernel;
    const int64_t patches = slide.in + slide.kernel / slide.stride - 1;
    growth *= static_cast<double>(patches) / static_cast<double>(slide.in);
  }
  return growth <= kMostGrowth ? window.stride : window.kernel;
}

// From (channels, filters, kernel...) to (patch... * filters, channels, kernel / patch...).
ValueId WeightOfPatches(Rewriter& rewriter, ValueId weight, const Ints& patch, const Ints& kernel) {
  const Shape shape = rewriter.shape(weight);
  Shape split = shape.Slice(0, 2);
  Ints order;
  Ints mirrored;
  for (size_t axis = 0; axis < patch.size(); ++axis) {
    mirrored.push_back(split.rank());
    order.push_back(split.rank() + 1);
    split.Append(kernel[axis]).Append(patch[axis]);
  }
  order.insert(order.end(), {1, 0});
  order.insert(order.end(), mirrored.begin(), mirrored.end());
  weight = rewriter.Reshape(weight, split);
  if (Shape(kernel).size() > 1)
    weight = rewriter.Emit("reverse", {{"axis", Str(mirrored)}}, {weight});
  return rewriter.Reshape(rewriter.Emit("transpose", {{"axes", Str(order)}}, {weight}),
                          Shape{Shape(patch).size() * shape[1], shape[0]}.Append(Shape(kernel)));
}

// Whether the patches are better one convolution than the work of a deconvolution's own kernel:
// where it suits Winograd's method, or where only a whole batch has the pixels for a large product.
bool SuitsConvolution(const DeconvolutionParams& p, const Shape& data, const Ints& patch) {
  constexpr int64_t kFewestFilters = 64;
  constexpr int64_t kMostPixelsOfSmallImage = 64;
  // Beyond this the patches would take far more memory than the node itself.
  constexpr int64_t kMostPatchElements = int64_t{1} << 27;
  const bool is_small = data.size(2, data.rank()) <= kMostPixelsOfSmallImage;
  return p.num_group == 1 && p.num_filter >= kFewestFilters && data.size() > 0 &&
         (is_small || (p.window.axes() == 2 && patch != p.window.kernel)) &&
         data.size() / data[1] <= kMostPatchElements / (Shape(patch).size() * p.num_filter);
}

std::optional<ValueId> LowerDeconvolution(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<DeconvolutionParams>();
  if (PreferencesOf(rewriter.context()).has_deconvolution) return SplitOffBias(rewriter, node);
  if (p.layout.channels_last() || !rewriter.View(node).is_all(DType::kFloat32)) return std::nullopt;
  const Shape data = rewriter.shape(node.inputs[0]);
  const Ints patch = ChoosePatch(p.window, p.layout.Spatial(data));
  if (!SuitsConvolution(p, data, patch)) return std::nullopt;
  WindowParams window;
  for (int axis = 0; axis < p.window.axes(); ++axis) {
    window.kernel.push_back(p.window.kernel[axis] / patch[axis]);
    window.pad.push_back(window.kernel.back() - 1);
  }
  window.Complete();
  const ValueId weight = WeightOfPatches(rewriter, node.inputs[1], patch, window.kernel);
  const ValueId patches = EmitFusedConv(rewriter, window, 1, node.inputs[0], weight, std::nullopt);
  const Spread spread = SpreadOver(p, p.layout.Spatial(data));
  OverlapAddParams overlap{spread.window, {spread.out.begin(), spread.out.end()}, {}};
  overlap.window.kernel = patch;
  return rewriter.EmitTyped(
      "_opreg_overlap_add", std::move(overlap),
      {patches, p.no_bias ? rewriter.Filled(p.num_filter, 0) : node.inputs[2]});
}

// The weight has the layout of the data.
std::optional<ChannelsLast> DeconvolutionChannelsLast(const NodeView& node) {
  if (node.params<DeconvolutionParams>().layout.channels_last()) return std::nullopt;
  return ChannelsLast{.changes = Layout::ChangeToChannelsLast(node.out().shape.rank()),
                      .inputs = {0, 1},
                      .preferred = node.out().shape[1] >= kManyChannels};
}

std::optional<ChannelsLast> OverlapAddChannelsLast(const NodeView& node) {
  OverlapAddParams p = node.params<OverlapAddParams>();
  if (p.layout.channels_last()) return std::nullopt;
  p.layout = Layout::WithChannelsLast(node.out().shape.rank());
  return ChannelsLast{.inputs = {0}, .params = std::move(p)};
}

}  // namespace

void RegisterDeconvolution(Transaction& tx) {
  OpDef(tx, "Deconvolution", "Transposed convolution over one, two or three axes.")
      .aliases({"_npx_deconvolution"})
      .inputs({"data", "weight", "bias"},
              CountOf<DeconvolutionParams>(&ConvolutionParams::num_inputs))
      .params<DeconvolutionParams>()
      .shapes(InferDeconvolution)
      .types(AllFloats)
      .set(kLower, LowerDeconvolution)
      .set(kLoweredTo, {"_opreg_conv", "_opreg_overlap_add"})
      .set(kChannelsLast, OfAnyRank(DeconvolutionChannelsLast))
      .set(kFlops, [](const NodeView& node) { return FlopsByWeightRows(node.in(0), node.in(1)); })
      .primitive(DescribeDeconvolution)
      .real_kernel(BuildDeconvolution<float>, BuildDeconvolution<double>);

  OpDef(tx, "_opreg_overlap_add", "The second half of a deconvolution: sums overlapping patches.")
      .inputs({"patches", "bias"})
      .params<OverlapAddParams>()
      .output_shape(InferOverlapAdd)
      .set(kChannelsLast, OfAnyRank(OverlapAddChannelsLast))
      .primitive(ParamsOf<OverlapAddParams>)
      .kernel(BuildOverlapAdd, [](const NodeView& node) { return node.is_all(DType::kFloat32); });
}

}  // namespace opreg::ops
