// NumPy mode's operators that first give their inputs enough axes: atleast_1d and its kin, and
// hstack, vstack, dstack and column_stack.
#include "ops/common/expanding.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct InputCount {
  void Declare(Fields& fields) {
    fields.Required("num_args", count, "The number of inputs.").AtLeast(1);
    fields.Ignored({"dim"});
  }
  int64_t count = 0;
};

using FLift = Shape (*)(const Shape&);

Shape AtLeast1d(const Shape& shape) { return shape.rank() < 1 ? Shape{1} : shape; }
Shape AtLeast2d(const Shape& shape) { return shape.rank() < 2 ? Shape{1, shape.size()} : shape; }
Shape AtLeast3d(const Shape& shape) {
  return shape.rank() < 3 ? AtLeast2d(shape).Append(1) : shape;
}
Shape AsColumns(const Shape& shape) { return shape.rank() < 2 ? Shape{shape.size(), 1} : shape; }

std::vector<ValueId> Lifted(Rewriter& rewriter, std::vector<ValueId> ids, FLift lift) {
  for (ValueId& id : ids) id = rewriter.Reshape(id, lift(rewriter.shape(id)));
  return ids;
}

OpDef DefineLifting(Transaction& tx, std::string_view name, std::string description) {
  return OpDef(tx, name, std::move(description))
      .variadic_inputs(CountOf(&InputCount::count))
      .params<InputCount>();
}

void DefineAtLeast(Transaction& tx, int rank, FLift lift) {
  DefineLifting(tx, Str("_np_atleast_", rank, "d"),
                Str("Adds axes of extent 1 to each input whose rank is below ", rank, "."))
      .aliases({Str("_npi_atleast_", rank, "d")})
      .outputs({}, CountOf(&InputCount::count))
      .forward_shapes([lift](ShapeInference& shapes) {
        for (int i = 0; i < shapes.num_inputs(); ++i) shapes.set_out(i, lift(shapes.in(i)));
      })
      .types([](TypeInference& types) {
        for (int i = 0; i < types.num_inputs(); ++i) types.Unify(i, i);
      })
      .set(kExpand, [lift](Rewriter& rewriter, const Node& node) {
        return Lifted(rewriter, node.inputs, lift);
      });
}

// Joins along `axis`, or along the last one if there are fewer.
OpDef DefineStacking(Transaction& tx, std::string_view name, std::string description, FLift lift,
                     int axis) {
  const auto infer = [=](const ShapeInference& shapes) {
    Shape output = lift(shapes.in(0));
    const int joined = std::min(axis, output.rank() - 1);
    for (int i = 1; i < shapes.num_inputs(); ++i) {
      const Shape part = lift(shapes.in(i));
      Require(part.rank() == output.rank() && part.Without(joined) == output.Without(joined),
              "shapes ", shapes.in(0), " and ", shapes.in(i), " cannot be joined along axis ",
              joined);
      output[joined] += part[joined];
    }
    return output;
  };
  const auto expand = [=](Rewriter& rewriter, const Node& node) {
    const int joined = std::min(axis, rewriter.shape(node.outputs[0]).rank() - 1);
    return std::vector{rewriter.Emit("Concat",
                                     {{"num_args", Str(node.inputs.size())}, {"dim", Str(joined)}},
                                     Lifted(rewriter, node.inputs, lift))};
  };
  return DefineLifting(tx, name, std::move(description)).output_shape(infer).set(kExpand, expand);
}

}  // namespace

void RegisterLeastRank(Transaction& tx) {
  DefineAtLeast(tx, 1, AtLeast1d);
  DefineAtLeast(tx, 2, AtLeast2d);
  DefineAtLeast(tx, 3, AtLeast3d);
  DefineStacking(tx, "_npi_vstack", "Joins along axis 0. A vector is a row.", AtLeast2d, 0);
  DefineStacking(tx, "_npi_column_stack", "Joins along axis 1. A vector is a column.", AsColumns,
                 1);
  DefineStacking(tx, "_npi_hstack", "Joins along axis 1, or vectors end to end.", AtLeast1d, 1)
      .outputs({"out"});
  DefineStacking(tx, "_npi_dstack", "Joins along axis 2, after _np_atleast_3d.", AtLeast3d, 2)
      .outputs({"out"});
}

}  // namespace opreg::ops
