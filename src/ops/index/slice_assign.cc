// Operators that replace a slice of a tensor.
#include <cstring>

#include "opreg/op_def.h"
#include "ops/common/for_each.h"
#include "ops/common/words.h"
#include "ops/shape/slice.h"

namespace opreg::ops {
namespace {

struct AssignScalarParams : SliceParams {
  void Declare(Fields& fields) {
    fields.Optional("scalar", scalar, "The value to write.");
    SliceParams::Declare(fields);
  }
  double scalar = 0;
};

template <typename Params>
void InferAssign(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  if (!shapes.in(0).is_known()) return;
  const Cutout window = shapes.params<Params>().WindowOf(shapes.in(0));
  if (shapes.num_inputs() > 1) shapes.set_in(1, window.shape);
}

// The window gets input 1, or `scalar` if there is none.
Kernel BuildAssign(const KernelSetup& setup, const SliceParams& p, double scalar) {
  const Value& output = setup.out();
  const Cutout window = p.WindowOf(output.shape);
  const RowOffsets offsets(window.shape, window.strides);
  const Kernel assign = ByWidth(output.dtype, [&]<typename Word>(Word) {
    const Word word = WordOf<Word>(scalar, output.dtype);
    return ForEach(window.shape.size() > 0 ? offsets.rows() : 0, offsets.row_length(),
                   [=, first = window.first] OPREG_HD(int64_t row, const Word* /*lhs*/,
                                                      const Word* rhs, Word* y) {
                     const int64_t length = offsets.row_length();
                     y += first + offsets.RowStart(0, row);
                     for (int64_t i = 0; i < length; ++i) {
                       y[i * offsets.step(0)] = rhs != nullptr ? rhs[row * length + i] : word;
                     }
                   });
  });
  return [assign, bytes = output.bytes()](const KernelCall& call) {
    std::memcpy(call.out(), call.in(0), bytes);
    assign(call);
  };
}

}  // namespace

void RegisterSliceAssign(Transaction& tx) {
  OpDef(tx, "_slice_assign", "A copy of lhs in which a slice is replaced with rhs.")
      .aliases({"_crop_assign", "_npi_slice_assign"})
      .inputs({"lhs", "rhs"})
      .params<SliceParams>()
      .shapes(InferAssign<SliceParams>)
      .kernel(
          [](KernelSetup& setup) { return BuildAssign(setup, setup.params<SliceParams>(), 0); });

  OpDef(tx, "_slice_assign_scalar", "A copy of the input in which a slice is set to one value.")
      .aliases({"_crop_assign_scalar", "_npi_slice_assign_scalar"})
      .inputs({"data"})
      .params<AssignScalarParams>()
      .shapes(InferAssign<AssignScalarParams>)
      .kernel([](KernelSetup& setup) {
        const auto& p = setup.params<AssignScalarParams>();
        return BuildAssign(setup, p, p.scalar);
      });
}

}  // namespace opreg::ops
