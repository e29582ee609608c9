// NumPy mode's diff and ediff1d.
#include <algorithm>

#include "ops/common/expanding.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/wrapping_int.h"

namespace opreg::ops {
namespace {

struct DiffParams {
  void Declare(Fields& fields) {
    fields.Optional("n", order, "How often to take differences.").AtLeast(0);
    fields.Optional("axis", axis, "The axis along which to take them.");
  }
  int64_t order = 1;
  int64_t axis = -1;
};

Shape ShapeOfDiff(const ShapeInference& shapes) {
  const auto& p = shapes.params<DiffParams>();
  const Shape input = shapes.in(0);
  const int axis = input.Axis(p.axis);
  return input.With(axis, std::max<int64_t>(input[axis] - p.order, 0));
}

template <typename T>
Kernel BuildDiff(KernelSetup& setup) {
  const int64_t axis = setup.params<DiffParams>().axis;
  const AroundAxis in(setup.in(0).shape, axis);
  const AroundAxis out(setup.out().shape, axis);
  setup.ReserveLaneScratch(in.extent * int64_t{sizeof(Accumulator<T>)});
  return [=](const KernelCall& call) {
    const int64_t cost = in.extent * (in.extent - out.extent + 1);
    call.ParallelFor(in.rows(), cost, [&](int64_t begin, int64_t end, std::byte* scratch) {
      auto* terms = reinterpret_cast<Accumulator<T>*>(scratch);
      for (int64_t row = begin; row < end; ++row) {
        const T* x = call.in<T>(0) + in.RowStart(row);
        for (int64_t k = 0; k < in.extent; ++k) terms[k] = x[k * in.inner];
        for (int64_t count = in.extent - 1; count >= out.extent; --count) {
          for (int64_t k = 0; k < count; ++k) terms[k] = terms[k + 1] - terms[k];
        }
        T* y = call.out<T>() + out.RowStart(row);
        for (int64_t k = 0; k < out.extent; ++k) y[k * out.inner] = static_cast<T>(terms[k]);
      }
    });
  };
}

struct Ediff1dParams {
  // What stands before or after the differences.
  struct End {
    bool is_input = false;
    std::optional<double> scalar;
  };
  void Declare(Fields& fields) {
    fields.Optional("to_begin_arr_given", begin.is_input, "Put the next input before them.");
    fields.Optional("to_end_arr_given", end.is_input, "Put the last input after them.");
    fields.Optional("to_begin_scalar", begin.scalar, "Or else put this before them.");
    fields.Optional("to_end_scalar", end.scalar, "Or else put this after them.");
  }
  void Check() const {
    for (const End& side : {begin, end}) {
      Require(!side.is_input || !side.scalar, "an end cannot be both an input and a scalar");
    }
  }
  int64_t num_inputs() const { return 1 + int{begin.is_input} + int{end.is_input}; }

  End begin;
  End end;
};

Shape ShapeOfEdiff1d(const ShapeInference& shapes) {
  const auto& p = shapes.params<Ediff1dParams>();
  int64_t size = std::max<int64_t>(shapes.in(0).size() - 1, 0);
  for (int i = 1; i < shapes.num_inputs(); ++i) size += shapes.in(i).size();
  return {size + int{p.begin.scalar.has_value()} + int{p.end.scalar.has_value()}};
}

ValueId ExpandEdiff1d(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<Ediff1dParams>();
  const ValueId x = node.inputs[0];
  std::vector<ValueId> parts;
  const auto add = [&](const Ediff1dParams::End& side, size_t input) {
    if (side.is_input) parts.push_back(node.inputs[input]);
    if (side.scalar) parts.push_back(EmitFull(rewriter, {1}, *side.scalar, rewriter.dtype(x)));
  };
  add(p.begin, 1);
  parts.push_back(
      rewriter.Emit("_npi_diff", {}, {rewriter.Reshape(x, {rewriter.shape(x).size()})}));
  add(p.end, node.inputs.size() - 1);
  return rewriter.Emit("_npi_concatenate", {{"num_args", Str(parts.size())}, {"axis", "None"}},
                       parts);
}

}  // namespace

void RegisterDifferences(Transaction& tx) {
  OpDef(tx, "_npi_diff", "The differences between neighbours along an axis.")
      .inputs({"a"})
      .params<DiffParams>()
      .output_shape(ShapeOfDiff)
      .real_kernel(BuildDiff<float>, BuildDiff<double>)
      .integer_kernel(BuildDiff<WrappingInt>);

  OpDef(tx, "_npi_ediff1d", "The differences between neighbours of the flattened input.")
      .inputs({"input1", "input2", "input3"}, CountOf(&Ediff1dParams::num_inputs))
      .params<Ediff1dParams>()
      .output_shape(ShapeOfEdiff1d)
      .set(kExpand, Expanding(ExpandEdiff1d));
}

}  // namespace opreg::ops
