#include "ops/common/reduction.h"

#include <algorithm>

#include "base/integers.h"
#include "graph/origin.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

// Over the axes of `input` whose mark is `wanted`.
RowOffsets OffsetsOver(const Shape& input, const std::vector<bool>& marks, bool wanted) {
  const Strides dense = DenseStrides(input);
  Shape shape;
  Strides strides;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (marks[axis] != wanted) continue;
    shape.Append(input[axis]);
    strides.Append(dense[axis]);
  }
  return {shape, strides};
}

}  // namespace

Reduction::Reduction(const Shape& input, const std::vector<bool>& reduced)
    : kept_(OffsetsOver(input, reduced, false)),
      reduced_(OffsetsOver(input, reduced, true)),
      width_(kept_.step(0) == 1
                 ? static_cast<int>(std::clamp<int64_t>(kept_.row_length(), 1, kTileWidth))
                 : 1),
      tiles_per_row_(CeilDiv(kept_.row_length(), width_)) {}

void ReducedAxes::DeclareAxes(Fields& fields, std::string_view key) {
  fields.Optional(key, axes, "The axes to reduce. By default all.");
  fields.Optional("keepdims", keepdims, "Leave the reduced axes in place, with extent 1.");
}

std::vector<bool> ReducedAxes::Mark(const Shape& input) const {
  std::vector<bool> marks = MarkAxes(input, axes.value_or(Ints()));
  if (!axes || exclude) marks.flip();
  return marks;
}

Shape ReducedAxes::Reduce(const Shape& input) const {
  const std::vector<bool> reduced = Mark(input);
  Shape result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || keepdims) result.Append(reduced[axis] ? 1 : input[axis]);
  }
  return result;
}

OpDef& AsReduction(OpDef& op, const ReducedAxes& (*axes_of)(const NodeAttrs&), const char* key) {
  const auto infer = [=](ShapeInference& shapes) {
    if (!shapes.in(0).has_rank()) return;
    const Shape output = OrOneElement(shapes, axes_of(shapes.node().attrs()).Reduce(shapes.in(0)));
    for (int i = 0; i < shapes.num_outputs(); ++i) shapes.set_out(i, output);
  };
  // An image that is reduced to its channels stays an image, so that it needs no transposition.
  const auto lower = [=](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    const ReducedAxes& p = axes_of(*node.attrs);
    const Shape input = rewriter.shape(node.inputs[0]);
    if (p.keepdims || input.rank() != 4 || !p.Mark(input)[2] || !p.Mark(input)[3]) return {};
    // The dtype rule would give a copy of a converted node its former dtype.
    if (node.attrs->dict.contains(kConvertedFrom)) return {};
    const auto attrs = ChangeAttrs(rewriter.context().registry, *node.attrs, {{"keepdims", "1"}});
    return rewriter.Reshape(rewriter.Emit(attrs, node.inputs)[0], rewriter.shape(node.outputs[0]));
  };
  const auto channels_last = [=](const NodeView& node) -> std::optional<ChannelsLast> {
    const ReducedAxes& p = axes_of(node.attrs());
    if (node.in(0).shape.rank() != 4) return std::nullopt;
    if (!p.axes) return ChannelsLast{};
    Ints axes = *p.axes;
    for (int64_t& axis : axes) axis = ChannelsLastAxis(node.in(0).shape.Axis(axis));
    return ChannelsLast{{{key, Str(axes)}}};
  };
  return op.shapes(infer).set(kLower, lower).set(kChannelsLast, channels_last);
}

}  // namespace opreg::ops
