// Operators that overwrite the places of a tensor that a mask or some indices choose.
#include <algorithm>

#include "base/elements.h"
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct MaskAssignParams {
  void Declare(Fields& fields) {
    fields.Optional("start_axis", axis, "The first axis that the mask spans.").AtLeast(0);
  }
  int64_t axis = 0;
};

struct MaskAssignScalarParams : MaskAssignParams {
  void Declare(Fields& fields) {
    fields.Required("value", value, "The value to write.");
    MaskAssignParams::Declare(fields);
  }
  double value = 0;
};

// The shape of the data without the axes that the mask spans.
Shape Unmasked(const NodeView& node, int64_t axis) {
  const Shape& data = node.in(0).shape;
  const Shape& mask = node.in(1).shape;
  Require(axis + mask.rank() <= data.rank() && data.Slice(axis, axis + mask.rank()) == mask,
          "the mask has shape ", mask, ", which is not that of ", data, " from axis ", axis, " on");
  return data.Slice(0, axis).Append(data.Slice(axis + mask.rank(), data.rank()));
}

// How many values there are for each index of the other axes. One serves all that the mask chooses.
int64_t CountOfValues(const NodeView& node) {
  const int64_t axis = node.params<MaskAssignParams>().axis;
  const Shape rest = Unmasked(node, axis);
  const Shape& values = node.in(2).shape;
  if (values.size() == 1 || values == rest) return 1;
  Require(values.rank() == rest.rank() + 1 && values.Without(axis) == rest, "value has shape ",
          values, ", but must be one number, or have shape ", rest.Inserting(axis, kUnknownExtent));
  return values[axis];
}

Kernel BuildMaskAssign(KernelSetup& setup) {
  const int64_t axis = setup.params<MaskAssignParams>().axis;
  const Shape rest = Unmasked(setup, axis);
  const int64_t blocks = rest.size(0, axis);
  const int64_t cell = rest.size(axis, rest.rank());
  const int64_t width = WidthOf(setup.out().dtype);
  return [=, places = setup.in(1).shape.size(), dtype = setup.in(1).dtype,
          count = CountOfValues(setup),
          is_one_number = setup.in(2).shape.size() == 1](const KernelCall& call) {
    const auto is_set = [&](int64_t i) {
      return LoadElement<Bool>(call.in(1), dtype, i).byte != 0;
    };
    int64_t chosen = 0;
    for (int64_t i = 0; i < places; ++i) chosen += int{is_set(i)};
    Require(count == 1 || count == chosen || chosen == 0, "the mask chooses ", chosen,
            " places, but there are values for ", count);
    const int64_t bytes = cell * width;
    std::copy_n(call.in<std::byte>(0), blocks * places * bytes, call.out<std::byte>());
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t i = 0, next = 0; i < places; ++i) {
        if (!is_set(i)) continue;
        std::byte* y = call.out<std::byte>() + (block * places + i) * bytes;
        const auto* values = call.in<std::byte>(2);
        if (is_one_number) {
          for (int64_t k = 0; k < cell; ++k) std::copy_n(values, width, y + k * width);
        } else {
          std::copy_n(values + (block * count + next++ % count) * bytes, bytes, y);
        }
      }
    }
  };
}

ValueId AssignScalarByMask(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<MaskAssignScalarParams>();
  const Shape mask = rewriter.shape(node.inputs[1]);
  const int64_t after = rewriter.shape(node.inputs[0]).rank() - p.axis - mask.rank();
  const ValueId condition =
      rewriter.Reshape(node.inputs[1], Shape(mask).Append(Shape::OfRank(after, 1)));
  return rewriter.Emit("_npi_where_lscalar", {{"scalar", Str(p.value)}},
                       {condition, node.inputs[0]});
}

void InferFillElement(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  shapes.set_in(0, Shape::OfRank(2));
  for (const int input : {1, 2}) shapes.set_in(input, {shapes.in(0)[0]});
}

ValueId FillElements(Rewriter& rewriter, const Node& node) {
  const Shape matrix = rewriter.shape(node.inputs[0]);
  const ValueId chosen = rewriter.Emit("one_hot", {{"depth", Str(matrix[1])}}, {node.inputs[2]});
  return rewriter.Emit("_npi_where", {},
                       {chosen, rewriter.Reshape(node.inputs[1], {matrix[0], 1}), node.inputs[0]});
}

Kernel BuildRetain(KernelSetup& setup) {
  const int64_t rows = setup.out().shape[0];
  return [rows, bytes = setup.out().bytes() / rows, count = setup.in(1).shape.size(),
          dtype = setup.in(1).dtype](const KernelCall& call) {
    std::fill_n(call.out<std::byte>(), rows * bytes, std::byte{0});
    for (int64_t i = 0; i < count; ++i) {
      const auto row = LoadElement<int64_t>(call.in(1), dtype, i);
      Require(row >= 0 && row < rows, "index ", row, " is outside an axis of extent ", rows);
      std::copy_n(call.in<std::byte>(0) + row * bytes, bytes, call.out<std::byte>() + row * bytes);
    }
  };
}

template <int kValues>
void InferAssignedType(TypeInference& types) {
  for (const int input : {0, kValues, 0}) types.Unify(input, 0);
}

}  // namespace

void RegisterMaskAssign(Transaction& tx) {
  OpDef(tx, "_npi_boolean_mask_assign_tensor", "A copy of data after data[mask] = value.")
      .inputs({"data", "mask", "value"})
      .params<MaskAssignParams>()
      .output_shape([](const ShapeInference& shapes) {
        CountOfValues(shapes.node());  // Checks the shapes.
        return shapes.in(0);
      })
      .types(InferAssignedType<2>)
      .kernel(BuildMaskAssign);

  OpDef(tx, "_npi_boolean_mask_assign_scalar", "A copy of data after data[mask] = a scalar.")
      .inputs({"data", "mask"})
      .params<MaskAssignScalarParams>()
      .output_shape([](const ShapeInference& shapes) {
        Unmasked(shapes.node(), shapes.params<MaskAssignScalarParams>().axis);  // Checks the mask.
        return shapes.in(0);
      })
      .types(OutputTypeOfFirstInput)
      .set(kExpand, Expanding(AssignScalarByMask));

  OpDef(tx, "fill_element_0index", "A copy of lhs after lhs[i, rhs[i]] = mhs[i] for each row i.")
      .inputs({"lhs", "mhs", "rhs"})
      .shapes(InferFillElement)
      .types(InferAssignedType<1>)
      .set(kExpand, Expanding(FillElements));

  OpDef(tx, "_sparse_retain", "Sets all rows to 0 but those that the indices name.")
      .inputs({"data", "indices"})
      .shapes([](ShapeInference& shapes) {
        shapes.Unify(0, 0);
        RequireRank(shapes, 0, 1);
      })
      .types(OutputTypeOfFirstInput)
      .kernel(BuildRetain);
}

}  // namespace opreg::ops
