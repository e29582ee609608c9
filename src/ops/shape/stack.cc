// stack, and NumPy mode's concatenate.
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/rules.h"
#include "ops/shape/concat.h"

namespace opreg::ops {
namespace {

struct StackParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", num_args, "The number of inputs.").AtLeast(1);
    fields.Optional("axis", axis, "Where the new axis is in the output.");
  }
  int64_t num_args = 0;
  int64_t axis = 0;
};

void InferStack(ShapeInference& shapes) {
  const auto& p = shapes.params<StackParams>();
  const Shape output = shapes.out();
  Shape common = output.has_rank() ? output.Without(output.Axis(p.axis)) : Shape::Unknown();
  for (int i = 0; i < shapes.num_inputs(); ++i) {
    shapes.set_in(i, common);
    common = shapes.in(i);
  }
  if (!common.has_rank()) return;
  for (int i = 0; i < shapes.num_inputs(); ++i) shapes.set_in(i, common);
  shapes.set_out(0, common.Inserting(p.axis < 0 ? p.axis + common.rank() + 1 : p.axis, p.num_args));
}

struct ConcatenateParams {
  void Declare(Fields& fields) {
    fields.Required("num_args", num_args, "The number of inputs.").AtLeast(1);
    fields.Optional("axis", axis, "The axis along which they are joined. None flattens them.");
  }
  int64_t num_args = 0;
  std::optional<int64_t> axis = 0;
};

void InferConcatenate(ShapeInference& shapes) {
  if (const auto axis = shapes.params<ConcatenateParams>().axis) return InferConcat(shapes, *axis);
  if (!shapes.inputs_known()) return;
  int64_t total = 0;
  for (int i = 0; i < shapes.num_inputs(); ++i) total += shapes.in(i).size();
  shapes.set_out(0, {total});
}

std::optional<ValueId> LowerConcatenate(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<ConcatenateParams>();
  if (!p.axis) return std::nullopt;
  return rewriter.Emit("Concat", {{"num_args", Str(p.num_args)}, {"dim", Str(*p.axis)}},
                       node.inputs);
}

template <typename Params>
OpDef DefineJoin(Transaction& tx, std::string_view name, std::string description) {
  OpDef op(tx, name, std::move(description));
  op.variadic_inputs(CountOf(&Params::num_args)).template params<Params>();
  const auto desc = [](const NodeView& node) {
    const Shape& output = node.out().shape;
    const std::optional<int64_t> axis = node.params<Params>().axis;
    return ConcatDesc{output.size(0, output.Axis(axis.value_or(0)))};
  };
  return op.primitive(desc).kernel(
      [desc](KernelSetup& setup) { return ConcatRows(setup, desc(setup).rows); });
}

}  // namespace

void RegisterStack(Transaction& tx) {
  for (const char* name : {"stack", "_npi_stack"}) {
    DefineJoin<StackParams>(tx, name, "Joins tensors of one shape along a new axis.")
        .shapes(InferStack);
  }
  DefineJoin<ConcatenateParams>(tx, "_npi_concatenate", "Joins tensors along an axis, as in NumPy.")
      .outputs({"out"})
      .shapes(InferConcatenate)
      .set(kLower, LowerConcatenate);
}

}  // namespace opreg::ops
