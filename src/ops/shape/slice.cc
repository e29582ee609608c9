// Operators that cut a window out of a tensor: slice, slice_axis, slice_like and Crop.
#include "ops/shape/slice.h"

#include <algorithm>
#include <cstdlib>

#include "base/integers.h"
#include "base/text.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// `like` is the shape of the last input.
using FWindow = Cutout (*)(const NodeAttrs& attrs, const Shape& input, const Shape& like);

Cutout WindowOfSlice(const NodeAttrs& attrs, const Shape& input, const Shape& /*like*/) {
  return attrs.params<SliceParams>().WindowOf(input);
}

std::optional<ChannelsLast> SliceChannelsLast(const NodeView& node) {
  const auto moved = [rank = node.out().shape.rank()](const OptionalInts& list) {
    Names items(rank, "None");
    for (int axis = 0; axis < std::ssize(list); ++axis) {
      if (const auto& item = list[axis]) items[ChannelsLastAxis(axis, rank)] = Str(*item);
    }
    return Str("(", Join(items), ")");
  };
  const auto& p = node.params<SliceParams>();
  return ChannelsLast{{{"begin", moved(p.begin)}, {"end", moved(p.end)}, {"step", moved(p.step)}}};
}

struct SliceAxisParams {
  void Declare(Fields& fields) {
    fields.Required("axis", axis, "The axis to cut.");
    fields.Required("begin", begin, "The first position. A negative one counts from the end.");
    fields.Required("end", end, "The position after the last; None for all the rest.");
  }
  int64_t axis = 0;
  int64_t begin = 0;
  std::optional<int64_t> end;
};

Cutout WindowOfSliceAxis(const NodeAttrs& attrs, const Shape& input, const Shape& /*like*/) {
  const auto& p = attrs.params<SliceAxisParams>();
  const int axis = input.Axis(p.axis);
  const int64_t extent = input[axis];
  Cutout window(input);
  if (extent == 0) return window;
  const auto resolve = [&](int64_t at) { return at < 0 ? at + extent : at; };
  const int64_t begin = resolve(p.begin);
  const int64_t end = resolve(p.end.value_or(extent));
  Require(begin >= 0 && begin < end && end <= extent, "begin ", p.begin, " and end ",
          p.end.value_or(extent), " are not a range within axis ", axis, " of shape ", input);
  window.Narrow(axis, begin, end - begin);
  return window;
}

struct SliceLikeParams {
  void Declare(Fields& fields) {
    fields.Optional("axes", axes, "The axes to cut. By default all.");
  }
  Ints axes;
};

Cutout WindowOfSliceLike(const NodeAttrs& attrs, const Shape& input, const Shape& like) {
  const Ints& axes = attrs.params<SliceLikeParams>().axes;
  Require(!axes.empty() || input.rank() == like.rank(), "without 'axes', shapes ", input, " and ",
          like, " must have the same rank");
  Cutout window(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const auto is_this = [&](int64_t listed) { return input.Axis(listed) == axis; };
    if (!axes.empty() && std::count_if(axes.begin(), axes.end(), is_this) == 0) continue;
    Require(like[axis] <= input[axis], "shape ", input, " is smaller than ", like, " on axis ",
            axis);
    window.Narrow(axis, 0, like[axis]);
  }
  return window;
}

struct CropParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", num_args, "2 if the second input gives the size, else 1.")
        .AtLeast(1)
        .AtMost(2);
    fields.Optional("offset", offset, "The top and the left of the window.").AtLeast(0);
    fields.Optional("h_w", size, "Its height and width, if there is one input.").AtLeast(0);
    fields.Optional("center_crop", centered, "Centre the window instead of using offset.");
  }
  void Check() const {
    Require(offset.size() == 2 && size.size() == 2, "offset ", offset, " and h_w ", size,
            " must have two numbers each");
  }
  int64_t num_args = 1;
  Ints offset = {0, 0};
  Ints size = {0, 0};
  bool centered = false;
};

Cutout WindowOfCrop(const NodeAttrs& attrs, const Shape& input, const Shape& like) {
  const auto& p = attrs.params<CropParams>();
  Require(input.rank() == 4 && like.rank() == 4, "it needs inputs of 4 axes, but one has shape ",
          input.rank() == 4 ? like : input);
  Cutout window(input);
  for (const int axis : {2, 3}) {
    const int64_t count = p.num_args == 2 ? like[axis] : p.size[axis - 2];
    const int64_t begin = p.centered ? (input[axis] - count) / 2 : p.offset[axis - 2];
    Require(count > 0 && begin >= 0 && begin + count <= input[axis], "a window of ", count,
            " from position ", begin, " does not fit axis ", axis, " of shape ", input);
    window.Narrow(axis, begin, count);
  }
  return window;
}

Cutout WindowOfNode(const NodeView& node, FWindow window_of) {
  return window_of(node.attrs(), node.in(0).shape, node.in(node.num_inputs() - 1).shape);
}

// What can be told of the output while some extents of the input are unknown.
Shape CutKnownAxes(const NodeAttrs& attrs, const Shape& input, FWindow window_of) {
  Shape known = input;
  for (int axis = 0; axis < input.rank(); ++axis) known[axis] = std::max<int64_t>(input[axis], 0);
  Shape output = window_of(attrs, known, known).shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input[axis] == kUnknownExtent) output[axis] = kUnknownExtent;
  }
  return output;
}

// With `takes_partial_shapes`, `window_of` must accept an extent of 0 on any axis.
OpDef DefineWindow(Transaction& tx, std::string_view name, std::string description,
                   FWindow window_of, bool takes_partial_shapes = false) {
  const auto infer = [=](ShapeInference& shapes) {
    const Shape input = shapes.in(0);
    if (!shapes.inputs_known()) {
      if (takes_partial_shapes && input.has_rank()) {
        shapes.set_out(0, CutKnownAxes(shapes.node().attrs(), input, window_of));
      }
      return;
    }
    const Shape output =
        window_of(shapes.node().attrs(), input, shapes.in(shapes.num_inputs() - 1)).shape;
    Require(output.size() > 0 || input.size() == 0 || shapes.numpy_shapes(),
            "it leaves nothing of shape ", input, ": the output would be ", output);
    shapes.set_out(0, output);
  };
  const auto takes_all = [=](const NodeView& node) {
    return node.out().shape == node.in(0).shape && WindowOfNode(node, window_of).first == 0;
  };
  const auto desc = [=](const NodeView& node) {
    const Cutout window = WindowOfNode(node, window_of);
    return StridedCopyDesc{window.shape, window.strides, window.first};
  };
  return OpDef(tx, name, std::move(description))
      .shapes(infer)
      .types(OutputTypeOfFirstInput)
      .set(kIsView, takes_all)
      .primitive(desc)
      .kernel(CopyingAs(desc));
}

// For windows without steps. As a slice, a sequence, image or volume can be cut in any layout.
template <FWindow kWindowOf>
std::optional<ValueId> LowerToSlice(Rewriter& rewriter, const Node& node) {
  const Cutout window = WindowOfNode(rewriter.View(node), kWindowOf);
  if (!IsSpatialRank(window.shape.rank())) return std::nullopt;
  Shape end = window.origin;
  for (int axis = 0; axis < end.rank(); ++axis) end[axis] += window.shape[axis];
  return rewriter.Emit("slice", {{"begin", Str(window.origin)}, {"end", Str(end)}},
                       {node.inputs[0]});
}

}  // namespace

Cutout::Cutout(const Shape& whole)
    : shape(whole), origin(Shape::OfRank(whole.rank(), 0)), strides(DenseStrides(whole)) {}

void Cutout::Narrow(int axis, int64_t begin, int64_t count, int64_t step) {
  shape[axis] = count;
  if (count == 0) return;
  origin[axis] = begin;
  first += begin * strides[axis];
  if (count > 1) strides[axis] *= step;  // A step that is never taken may be huge.
}

void SliceParams::Declare(Fields& fields) {
  fields.Required("begin", begin, "For the leading axes: the first position, as in Python.");
  fields.Required("end", end, "The position after the last.");
  fields.Optional("step", step, "From one position to the next. It may be negative.");
}

void SliceParams::Check() {
  if (step.empty()) step.resize(begin.size());
  Require(end.size() == begin.size() && step.size() == begin.size(), "begin, end and step have ",
          begin.size(), ", ", end.size(), " and ", step.size(), " entries, but need equally many");
  Require(std::find(step.begin(), step.end(), 0) == step.end(), "a step must not be 0");
}

Cutout SliceParams::WindowOf(const Shape& input) const {
  Require(std::ssize(begin) <= input.rank(), "it cuts ", begin.size(), " axes, but the shape is ",
          input);
  Cutout window(input);
  for (int axis = 0; axis < std::ssize(begin); ++axis) {
    const int64_t extent = input[axis];
    const int64_t by = step[axis].value_or(1);
    const int64_t lowest = by > 0 ? 0 : -1;
    const int64_t highest = lowest + extent;
    const auto resolve = [&](std::optional<int64_t> at, int64_t fallback) {
      return at ? std::clamp(*at < 0 ? *at + extent : *at, lowest, highest) : fallback;
    };
    const int64_t from = resolve(begin[axis], by > 0 ? lowest : highest);
    const int64_t to = resolve(end[axis], by > 0 ? highest : lowest);
    const int64_t distance = std::max<int64_t>(by > 0 ? to - from : from - to, 0);
    window.Narrow(axis, from, CeilDiv(distance, std::abs(by)), by);
  }
  return window;
}

void RegisterSlice(Transaction& tx) {
  DefineWindow(tx, "slice", "Cuts each leading axis as a Python slice does.", WindowOfSlice,
               /*takes_partial_shapes=*/true)
      .aliases({"crop", "_npi_slice", "_npx_slice", "_sparse_slice"})
      .inputs({"data"})
      .params<SliceParams>()
      .set(kChannelsLast, OfAnyRank(SliceChannelsLast));

  DefineWindow(tx, "slice_axis", "Takes a range of one axis.", WindowOfSliceAxis,
               /*takes_partial_shapes=*/true)
      .inputs({"data"})
      .params<SliceAxisParams>()
      .set(kLower, LowerToSlice<WindowOfSliceAxis>);

  DefineWindow(tx, "slice_like", "Cuts axes down to the extents of another tensor.",
               WindowOfSliceLike)
      .aliases({"_npx_slice_like"})
      .inputs({"data", "shape_like"})
      .params<SliceLikeParams>()
      .ignored_inputs({1})
      .set(kLower, LowerToSlice<WindowOfSliceLike>);

  DefineWindow(tx, "Crop", "Cuts a window out of NCHW images.", WindowOfCrop)
      .inputs({"arg0", "arg1"}, CountOf(&CropParams::num_args))
      .params<CropParams>()
      .ignored_inputs({1})
      .set(kLower, LowerToSlice<WindowOfCrop>);
}

}  // namespace opreg::ops
