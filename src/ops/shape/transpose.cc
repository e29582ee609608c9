// transpose, SwapAxis and moveaxis.
#include <algorithm>
#include <numeric>

#include "opreg/op_def.h"
#include "ops/common/axes.h"
#include "ops/common/descriptors.h"
#include "ops/common/numpy.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct TransposeParams {
  void Declare(Fields& fields) {
    fields.Optional("axes", axes, "The input's axes in their new order. By default reversed.");
  }
  Ints axes;
};

struct SwapAxisParams {
  void Declare(Fields& fields) {
    fields.Optional("dim1", first, "One axis.");
    fields.Optional("dim2", second, "The other.");
  }
  int64_t first = 0;
  int64_t second = 0;
};

Ints PermutationOfSwap(const NodeAttrs& attrs, const Shape& input) {
  const auto& p = attrs.params<SwapAxisParams>();
  Ints axes(input.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[input.Axis(p.first)], axes[input.Axis(p.second)]);
  return axes;
}

struct MoveAxisParams {
  void Declare(Fields& fields) {
    fields.Required("source", source, "The axes to move.");
    fields.Required("destination", destination, "Where they are in the output.");
  }
  void Check() const {
    Require(source.size() == destination.size(), "source ", source, " and destination ",
            destination, " must be equally long");
  }
  Ints source;
  Ints destination;
};

Ints PermutationOfMove(const NodeAttrs& attrs, const Shape& input) {
  const auto& p = attrs.params<MoveAxisParams>();
  const std::vector<bool> moved = MarkAxes(input, p.source);
  const std::vector<bool> taken = MarkAxes(input, p.destination);
  Ints axes(input.rank());
  for (size_t i = 0; i < p.source.size(); ++i) {
    axes[input.Axis(p.destination[i])] = input.Axis(p.source[i]);
  }
  int place = 0;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (moved[axis]) continue;
    while (taken[place]) ++place;
    axes[place++] = axis;
  }
  return axes;
}

struct RollAxisParams {
  void Declare(Fields& fields) {
    fields.Required("axis", axis, "The axis to move.");
    fields.Optional("start", start, "The axis before which it goes, or the rank to put it last.");
  }
  int64_t axis = 0;
  int64_t start = 0;
};

Ints PermutationOfRoll(const NodeAttrs& attrs, const Shape& input) {
  const auto& p = attrs.params<RollAxisParams>();
  const int axis = input.Axis(p.axis);
  const int start = p.start == input.rank() ? input.rank() : input.Axis(p.start);
  Ints axes(input.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + axis);
  axes.insert(axes.begin() + (start > axis ? start - 1 : start), axis);
  return axes;
}

Ints PermutationOfTranspose(const NodeAttrs& attrs, const Shape& input) {
  Ints axes = attrs.params<TransposeParams>().axes;
  if (axes.empty()) {
    axes.resize(input.rank());
    std::iota(axes.rbegin(), axes.rend(), 0);
  }
  Require(std::ssize(axes) == input.rank(), "axes ", axes, " do not fit shape ", input);
  MarkAxes(input, axes);  // Checks that none is repeated.
  for (int64_t& axis : axes) axis = input.Axis(axis);
  return axes;
}

// For an input of known rank: which of its axes each axis of the output is.
using FPermutation = Ints (*)(const NodeAttrs&, const Shape&);

OpDef DefineTransposition(Transaction& tx, std::string_view name, std::string description,
                          FPermutation permutation) {
  const auto infer = [=](ShapeInference& shapes) {
    if (shapes.out().has_rank()) shapes.set_in(0, Shape::OfRank(shapes.out().rank()));
    Shape input = shapes.in(0);
    if (!input.has_rank()) return;
    const Ints axes = permutation(shapes.node().attrs(), input);
    shapes.set_out(0, Permuted(input, axes));
    for (int axis = 0; axis < input.rank(); ++axis) input[axes[axis]] = shapes.out()[axis];
    shapes.set_in(0, input);
  };
  const auto moves_only_unit_axes = [=](const NodeView& node) {
    Ints axes = permutation(node.attrs(), node.in(0).shape);
    std::erase_if(axes, [&](int64_t axis) { return node.in(0).shape[axis] == 1; });
    return std::is_sorted(axes.begin(), axes.end());
  };
  const auto desc = [=](const NodeView& node) {
    const Shape& input = node.in(0).shape;
    return StridedCopyDesc{node.out().shape,
                           Permuted(DenseStrides(input), permutation(node.attrs(), input))};
  };
  return OpDef(tx, name, std::move(description))
      .inputs({"data"})
      .shapes(infer)
      .set(kIsView, moves_only_unit_axes)
      .primitive(desc)
      .kernel(CopyingAs(desc));
}

}  // namespace

void RegisterTranspose(Transaction& tx) {
  DefineTransposition(tx, "transpose", "Puts the axes in another order.", PermutationOfTranspose)
      .params<TransposeParams>();

  DefineTransposition(tx, "SwapAxis", "Exchanges two axes.", PermutationOfSwap)
      .aliases({"swapaxes", "_npi_swapaxes"})
      .params<SwapAxisParams>();

  DefineTransposition(tx, "_np_transpose", "Puts the axes in another order, as in NumPy.",
                      PermutationOfTranspose)
      .aliases({"_npi_transpose"})
      .params<TransposeParams>()
      .set(kLower, LowerTo("transpose"));

  DefineTransposition(tx, "_np_moveaxis", "Moves some axes, and leaves the others in their order.",
                      PermutationOfMove)
      .aliases({"_npi_moveaxis"})
      .params<MoveAxisParams>();

  DefineTransposition(tx, "_npi_rollaxis", "Moves one axis before another.", PermutationOfRoll)
      .params<RollAxisParams>();
}

}  // namespace opreg::ops
