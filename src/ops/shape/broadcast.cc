// Operators that copy each element several times: the broadcasts, repeat and tile.
#include <algorithm>

#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/axes.h"
#include "ops/common/descriptors.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

bool AddsNothing(const NodeView& node) {
  return node.in(0).shape.size() == node.out().shape.size();
}

Ints ToChannelsLast(const Shape& image) { return {image[0], image[2], image[3], image[1]}; }

void RequireSameRank(const Shape& input, const Shape& target) {
  Require(input.rank() == target.rank(), "shape ", input, " cannot be broadcast to ", target,
          ", which has another rank");
}

struct BroadcastToParams {
  void Declare(Fields& fields) {
    fields.Optional("shape", shape, "The extents of the output. 0 keeps the input's.").AtLeast(0);
  }
  Ints shape;
};

Shape TargetOfBroadcastTo(const ShapeInference& shapes) {
  Shape target(shapes.params<BroadcastToParams>().shape);
  RequireSameRank(shapes.in(0), target);
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target[axis] == 0) target[axis] = shapes.in(0)[axis];
  }
  return target;
}

struct NumpyBroadcastToParams {
  static constexpr int64_t kKeep = -2;
  void Declare(Fields& fields) {
    fields.Optional("shape", shape, "The extents of the output. -2 keeps the input's.")
        .AtLeast(kKeep);
  }
  void Check() const {
    Require(std::count(shape.begin(), shape.end(), -1) == 0, "shape ", shape,
            " must not contain -1");
  }
  Ints shape;
};

Shape TargetOfNumpyBroadcastTo(const ShapeInference& shapes) {
  Shape target(shapes.params<NumpyBroadcastToParams>().shape);
  const Shape input = WithRank(shapes.in(0), target.rank());
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (target[axis] == NumpyBroadcastToParams::kKeep) target[axis] = input[axis];
  }
  return target;
}

struct BroadcastAxisParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axes, "The axes to broadcast.");
    fields.Optional("size", sizes, "Their new extents.").AtLeast(0);
  }
  void Check() const {
    Require(axes.size() == sizes.size(), "axis ", axes, " and size ", sizes,
            " must be equally long");
  }
  Ints axes;
  Ints sizes;
};

Shape TargetOfBroadcastAxis(const ShapeInference& shapes) {
  const auto& p = shapes.params<BroadcastAxisParams>();
  Shape target = shapes.in(0);
  for (size_t i = 0; i < p.axes.size(); ++i) target[target.Axis(p.axes[i])] = p.sizes[i];
  return target;
}

struct BroadcastLikeParams {
  void Declare(Fields& fields) {
    fields.Optional("lhs_axes", axes, "The axes to broadcast. By default all.");
    fields.Optional("rhs_axes", like_axes, "The axes of rhs that give their extents.");
  }
  void Check() const {
    Require(axes.size() == like_axes.size(), "lhs_axes ", axes, " and rhs_axes ", like_axes,
            " must be equally long");
  }
  Ints axes;
  Ints like_axes;
};

Shape TargetOfBroadcastLike(const ShapeInference& shapes) {
  const auto& p = shapes.params<BroadcastLikeParams>();
  const Shape like = shapes.in(1);
  Shape target = p.axes.empty() ? like : shapes.in(0);
  RequireSameRank(shapes.in(0), target);
  for (size_t i = 0; i < p.axes.size(); ++i) {
    target[target.Axis(p.axes[i])] = like[like.Axis(p.like_axes[i])];
  }
  return target;
}

StridedCopyDesc DescribeBroadcast(const NodeView& node) {
  const Value& output = node.out();
  return {output.shape, BroadcastStrides(node.in(0).shape, output.shape)};
}

OpDef DefineBroadcastTo(Transaction& tx, std::string_view name, std::string description,
                        Shape (*target_of)(const ShapeInference&)) {
  const auto infer = [=](const ShapeInference& shapes) {
    const Shape target = target_of(shapes);
    Require(BroadcastShape(shapes.in(0), target) == target, "shape ", shapes.in(0),
            " cannot be broadcast to ", target);
    return target;
  };
  return OpDef(tx, name, std::move(description))
      .output_shape(infer)
      .types(OutputTypeOfFirstInput)
      .set(kIsView, AddsNothing)
      .primitive(DescribeBroadcast)
      .kernel(CopyingAs(DescribeBroadcast));
}

// With its shape spelled out, the broadcast of an image works in any layout.
std::optional<ValueId> LowerBroadcast(Rewriter& rewriter, const Node& node) {
  const Shape target = rewriter.shape(node.outputs[0]);
  if (target.rank() != 4) return std::nullopt;
  return rewriter.Emit("_npi_broadcast_to", {{"shape", Str(target)}}, {node.inputs[0]});
}

std::optional<ChannelsLast> BroadcastChannelsLast(const NodeView& node) {
  return ChannelsLast{{{"shape", Str(ToChannelsLast(node.out().shape))}}};
}

struct RepeatParams {
  void Declare(Fields& fields) {
    fields.Required("repeats", repeats, "How often each element appears.").AtLeast(0);
    fields.Optional("axis", axis, "The axis to lengthen. By default the input is flattened.");
  }
  int64_t repeats = 1;
  std::optional<int64_t> axis;
};

Shape Repeated(const ShapeInference& shapes) {
  const auto& p = shapes.params<RepeatParams>();
  Shape shape = p.axis ? shapes.in(0) : Shape{shapes.in(0).size()};
  shape.CheckLimits();
  shape[shape.Axis(p.axis.value_or(0))] *= p.repeats;
  return shape;
}

StridedCopyDesc DescribeRepeat(const NodeView& node) {
  const auto& p = node.params<RepeatParams>();
  const Shape& input = node.in(0).shape;
  const int cut = p.axis ? input.Axis(*p.axis) + 1 : input.rank();
  const int64_t inner = input.size(cut, input.rank());
  return {{input.size(0, cut), p.repeats, inner}, {inner, 0, 1}};
}

std::optional<ChannelsLast> RepeatChannelsLast(const NodeView& node) {
  const int axis = node.in(0).shape.Axis(node.params<RepeatParams>().axis.value_or(0));
  return ChannelsLast{{{"axis", Str(ChannelsLastAxis(axis))}}};
}

struct TileParams {
  void Declare(Fields& fields) {
    fields.Required("reps", reps, "The number of copies along each of the last axes.").AtLeast(0);
  }
  Ints reps;
};

Shape Tiled(const ShapeInference& shapes) {
  const Shape reps = WithRank(Shape(shapes.params<TileParams>().reps), shapes.in(0).rank());
  Shape shape = WithRank(shapes.in(0), reps.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] *= reps[axis];
  return shape;
}

StridedCopyDesc DescribeTile(const NodeView& node) {
  const Shape input = WithRank(node.in(0).shape, node.out().shape.rank());
  const Shape reps = WithRank(Shape(node.params<TileParams>().reps), input.rank());
  const Strides dense = DenseStrides(input);
  Shape shape;
  Strides strides;
  const auto add_axis = [&](int64_t extent, int64_t stride) {
    if (extent == 1) return;
    shape.Append(extent);
    strides.Append(stride);
  };
  for (int axis = 0; axis < input.rank(); ++axis) {
    add_axis(reps[axis], 0);
    add_axis(input[axis], dense[axis]);
  }
  return {shape, strides};
}

std::optional<ChannelsLast> TileChannelsLast(const NodeView& node) {
  const Shape reps = WithRank(Shape(node.params<TileParams>().reps), 4);
  return ChannelsLast{{{"reps", Str(ToChannelsLast(reps))}}};
}

}  // namespace

void RegisterBroadcast(Transaction& tx) {
  DefineBroadcastTo(tx, "broadcast_to", "Stretches axes of extent 1 to a shape.",
                    TargetOfBroadcastTo)
      .inputs({"data"})
      .params<BroadcastToParams>()
      .set(kLower, LowerBroadcast);
  DefineBroadcastTo(tx, "broadcast_axis", "Stretches some axes of extent 1.", TargetOfBroadcastAxis)
      .aliases({"broadcast_axes"})
      .inputs({"data"})
      .params<BroadcastAxisParams>()
      .set(kLower, LowerBroadcast);
  DefineBroadcastTo(tx, "broadcast_like", "Stretches axes of extent 1 to those of another tensor.",
                    TargetOfBroadcastLike)
      .aliases({"_npx_broadcast_like"})
      .inputs({"lhs", "rhs"})
      .params<BroadcastLikeParams>()
      .ignored_inputs({1})
      .set(kLower, LowerBroadcast);
  DefineBroadcastTo(tx, "_npi_broadcast_to", "Broadcasts to a shape, which may have more axes.",
                    TargetOfNumpyBroadcastTo)
      .inputs({"array"})
      .params<NumpyBroadcastToParams>()
      .set(kChannelsLast, BroadcastChannelsLast);

  OpDef(tx, "repeat", "Repeats each element along an axis.")
      .aliases({"_np_repeat", "_npi_repeat"})
      .inputs({"data"})
      .params<RepeatParams>()
      .output_shape(Repeated)
      .set(kIsView, AddsNothing)
      .set(kChannelsLast, RepeatChannelsLast)
      .primitive(DescribeRepeat)
      .kernel(CopyingAs(DescribeRepeat));

  OpDef(tx, "tile", "Lays copies of the whole tensor side by side.")
      .aliases({"_npi_tile"})
      .inputs({"data"})
      .params<TileParams>()
      .output_shape(Tiled)
      .set(kIsView, AddsNothing)
      .set(kChannelsLast, TileChannelsLast)
      .primitive(DescribeTile)
      .kernel(CopyingAs(DescribeTile));
}

}  // namespace opreg::ops
