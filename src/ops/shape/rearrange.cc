// Operators that put the same elements in another order: reverse, rot90, roll, depth_to_space and
// space_to_depth.
#include <algorithm>
#include <cstring>
#include <utility>

#include "base/integers.h"
#include "opreg/op_traits.h"
#include "ops/common/axes.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/shape/slice.h"

namespace opreg::ops {
namespace {

struct ReverseParams {
  void Declare(Fields& fields) {
    fields.Required("axis", axes, "The axes to reverse. None is all.");
  }
  std::vector<bool> Mark(const Shape& input) const {
    return axes ? MarkAxes(input, *axes) : std::vector<bool>(input.rank(), true);
  }
  std::optional<Ints> axes;
};

void InferReverse(ShapeInference& shapes) {
  shapes.UnifyAll();
  if (shapes.in(0).has_rank()) shapes.params<ReverseParams>().Mark(shapes.in(0));  // Checks axes.
}

StridedCopyDesc DescribeReverse(const NodeView& node) {
  const Shape& shape = node.out().shape;
  const std::vector<bool> reversed = node.params<ReverseParams>().Mark(shape);
  Cutout window(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reversed[axis]) window.Narrow(axis, shape[axis] - 1, shape[axis], -1);
  }
  return {shape, window.strides, window.first};
}

std::optional<ChannelsLast> ReverseChannelsLast(const NodeView& node) {
  const std::vector<bool> reversed = node.params<ReverseParams>().Mark(node.in(0).shape);
  Ints axes;
  for (int axis = 0; axis < 4; ++axis) {
    if (reversed[axis]) axes.push_back(ChannelsLastAxis(axis));
  }
  return ChannelsLast{{{"axis", Str(axes)}}};
}

struct RotateParams {
  void Declare(Fields& fields) {
    fields.Optional("k", turns, "The number of quarter turns.");
    fields.Required("axes", axes, "A turn goes from the first of these towards the second.");
  }
  void Check() const { Require(axes.size() == 2, "axes ", axes, " must have two numbers"); }

  StridedCopyDesc DescFor(const Shape& input) const {
    MarkAxes(input, axes);  // Checks them.
    const int from = input.Axis(axes[0]);
    const int to = input.Axis(axes[1]);
    StridedCopyDesc desc{input, DenseStrides(input)};
    for (int64_t turn = 0; turn < (turns & 3); ++turn) {
      desc.first += (desc.shape[to] - 1) * desc.strides[to];
      desc.strides[to] = std::exchange(desc.strides[from], -desc.strides[to]);
      std::swap(desc.shape[from], desc.shape[to]);
    }
    return desc;
  }

  int64_t turns = 1;
  Ints axes;
};

StridedCopyDesc DescribeRotate(const NodeView& node) {
  return node.params<RotateParams>().DescFor(node.in(0).shape);
}

struct RollParams {
  void Declare(Fields& fields) {
    fields.Required("shift", shifts,
                    "How far the elements move: one number, or one for each axis.");
    fields.Optional("axis", axes, "The axes to roll. By default the flattened input.");
  }
  void Check() const {
    Require(shifts.size() == 1 || (axes && shifts.size() == axes->size()), "shift ", shifts,
            " must be one number, or one for each axis listed");
  }
  Ints shifts;
  std::optional<Ints> axes;
};

void InferRoll(ShapeInference& shapes) {
  shapes.UnifyAll();
  if (!shapes.in(0).has_rank()) return;
  MarkAxes(shapes.in(0), shapes.params<RollParams>().axes.value_or(Ints()));  // Checks them.
}

// A row spans the last axis that is rolled and those after it, and moves in two pieces.
Kernel BuildRoll(KernelSetup& setup) {
  const auto& p = setup.params<RollParams>();
  const Value& input = setup.in(0);
  const Shape shape = p.axes && input.shape.rank() > 0 ? input.shape : Shape{input.shape.size()};
  const Ints axes = p.axes.value_or(Ints{0});
  Shape shifts = Shape::OfRank(shape.rank(), 0);
  int last = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = shape.Axis(axes[i]);
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    shifts[axis] = (p.shifts[i % p.shifts.size()] % extent + extent) % extent;
    last = std::max(last, axis);
  }
  const int64_t cell = shape.size(last + 1, shape.rank()) * WidthOf(input.dtype);
  return ForEach(shape.size(0, last), shape.size(last, shape.rank()),
                 [=] OPREG_HD(int64_t row, const std::byte* x, std::byte* y) {
                   const int64_t bytes = shape[last] * cell;
                   x += row * bytes;
                   int64_t stride = bytes;
                   for (int axis = last - 1; axis >= 0; --axis) {
                     y += (row + shifts[axis]) % shape[axis] * stride;
                     stride *= shape[axis];
                     row /= shape[axis];
                   }
                   const int64_t wrapped = shifts[last] * cell;
                   std::memcpy(y, x + bytes - wrapped, wrapped);
                   std::memcpy(y + wrapped, x, bytes - wrapped);
                 });
}

struct BlockParams {
  void Declare(Fields& fields) {
    fields.Required("block_size", size, "The side of a block of pixels.").AtLeast(1);
  }
  int64_t size = 1;
};

Shape ShapeInSpace(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 4, 4);
  const Shape in = shapes.in(0);
  const int64_t b = shapes.params<BlockParams>().size;
  Require(in[1] % (b * b) == 0, "the channels of shape ", in, " do not fill blocks of ", b, " by ",
          b);
  return {in[0], in[1] / (b * b), in[2] * b, in[3] * b};
}

Shape ShapeInDepth(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 4, 4);
  const Shape in = shapes.in(0);
  const int64_t b = shapes.params<BlockParams>().size;
  Require(in[2] % b == 0 && in[3] % b == 0, "the pixels of shape ", in, " do not fill blocks of ",
          b, " by ", b);
  return {in[0], CheckedProduct({in[1], b, b}), in[2] / b, in[3] / b};
}

// Both directions transpose the input, seen as six axes.
StridedCopyDesc Transposed(const Shape& input, const Ints& axes) {
  return {Permuted(input, axes), Permuted(DenseStrides(input), axes)};
}

StridedCopyDesc DescribeDepthToSpace(const NodeView& node) {
  const Shape& in = node.in(0).shape;
  const int64_t b = node.params<BlockParams>().size;
  return Transposed({in[0], b, b, node.out().shape[1], in[2], in[3]}, {0, 3, 4, 1, 5, 2});
}

StridedCopyDesc DescribeSpaceToDepth(const NodeView& node) {
  const Shape& in = node.in(0).shape;
  const int64_t b = node.params<BlockParams>().size;
  return Transposed({in[0], in[1], in[2] / b, b, in[3] / b, b}, {0, 3, 5, 1, 2, 4});
}

OpDef DefineReverse(Transaction& tx, std::string_view name) {
  return OpDef(tx, name, "Reverses the order along some axes.")
      .inputs({"data"})
      .params<ReverseParams>()
      .shapes(InferReverse)
      .set(kChannelsLast, ReverseChannelsLast)
      .primitive(DescribeReverse)
      .kernel(CopyingAs(DescribeReverse));
}

}  // namespace

void RegisterRearrange(Transaction& tx) {
  DefineReverse(tx, "reverse").aliases({"flip"});
  DefineReverse(tx, "_npi_flip");

  OpDef(tx, "_npi_rot90", "Turns the plane of two axes by right angles.")
      .inputs({"data"})
      .params<RotateParams>()
      .output_shape(
          [](const ShapeInference& shapes) { return DescribeRotate(shapes.node()).shape; })
      .primitive(DescribeRotate)
      .kernel(CopyingAs(DescribeRotate));

  OpDef(tx, "_np_roll",
        "Shifts elements along some axes. What falls off one end enters at the other.")
      .aliases({"_npi_roll"})
      .inputs({"data"})
      .params<RollParams>()
      .shapes(InferRoll)
      .kernel(BuildRoll);

  OpDef(tx, "depth_to_space",
        "Spreads channels, read as (row, column, channel), over blocks of pixels.")
      .inputs({"data"})
      .params<BlockParams>()
      .output_shape(ShapeInSpace)
      .primitive(DescribeDepthToSpace)
      .kernel(CopyingAs(DescribeDepthToSpace));

  OpDef(tx, "space_to_depth", "Gathers blocks of pixels into channels, as (row, column, channel).")
      .inputs({"data"})
      .params<BlockParams>()
      .output_shape(ShapeInDepth)
      .primitive(DescribeSpaceToDepth)
      .kernel(CopyingAs(DescribeSpaceToDepth));
}

}  // namespace opreg::ops
