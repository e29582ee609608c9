// Operators that pick the non-zero places of a tensor, and whose output is as long as those are
// many.
#include <algorithm>

#include "base/elements.h"
#include "graph/shape_probe.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

constexpr const char* kProbe = "_opreg_count_nonzero";

struct MaskParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to select along. Only 0 is possible.");
  }
  void Check() const { Require(axis == 0, "axis is ", axis, ", but only 0 is possible"); }
  int64_t axis = 0;
};

// The last input of a node. Thread-safe.
class Mask {
 public:
  explicit Mask(const NodeView& node)
      : input_(node.num_inputs() - 1),
        dtype_(node.in(input_).dtype),
        size_(node.in(input_).shape.size()) {}

  // Calls visit(rank, index) for the non-zero elements in order, and returns their number.
  template <typename Visit>
  int64_t ForEachSet(const KernelCall& call, const Visit& visit) const {
    int64_t count = 0;
    for (int64_t i = 0; i < size_; ++i) {
      if (LoadElement<double>(call.in(input_), dtype_, i) != 0) visit(count++, i);
    }
    return count;
  }

  int64_t Count(const KernelCall& call) const {
    return ForEachSet(call, [](int64_t /*rank*/, int64_t /*index*/) {});
  }

  void RequireCount(const KernelCall& call, int64_t rows) const {
    const int64_t count = Count(call);
    Require(count == rows, count, " elements are not zero, but what uses the output needs ", rows);
  }

 private:
  int input_;
  DType dtype_;
  int64_t size_;
};

int64_t CountOfRows(const ShapeInference& shapes) {
  return Probed(shapes.node().attrs()).value_or(kUnknownExtent);
}

void InferMask(ShapeInference& shapes) {
  RequireRank(shapes, 0, 1);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  shapes.set_in(1, {data[0]});
  shapes.set_in(0, data.With(0, shapes.in(1)[0]));
  shapes.set_out(0, data.With(0, CountOfRows(shapes)));
}

Kernel BuildMask(KernelSetup& setup) {
  const int64_t rows = setup.out().shape[0];
  return [mask = Mask(setup), rows, bytes = setup.out().bytes() / rows](const KernelCall& call) {
    mask.RequireCount(call, rows);
    mask.ForEachSet(call, [&](int64_t to, int64_t from) {
      std::copy_n(call.in<std::byte>(0) + from * bytes, bytes, call.out<std::byte>() + to * bytes);
    });
  };
}

void InferNonzero(ShapeInference& shapes) {
  const int rank = shapes.in(0).rank();
  shapes.set_out(0, {CountOfRows(shapes), rank < 0 ? kUnknownExtent : std::max(rank, 1)});
}

Kernel BuildNonzero(KernelSetup& setup) {
  const Shape shape = setup.in(0).shape.rank() == 0 ? Shape{1} : setup.in(0).shape;
  return [mask = Mask(setup), rows = setup.out().shape[0], shape](const KernelCall& call) {
    mask.RequireCount(call, rows);
    mask.ForEachSet(call, [&](int64_t row, int64_t index) {
      for (int axis = shape.rank() - 1; axis >= 0; index /= shape[axis--]) {
        call.out<int64_t>()[row * shape.rank() + axis] = index % shape[axis];
      }
    });
  };
}

Kernel BuildCount(KernelSetup& setup) {
  return [mask = Mask(setup)](const KernelCall& call) { *call.out<int64_t>() = mask.Count(call); };
}

}  // namespace

void RegisterBooleanMask(Transaction& tx) {
  OpDef(tx, "_contrib_boolean_mask", "Keeps the rows of data for which index is not zero.")
      .aliases({"_npi_boolean_mask"})
      .inputs({"data", "index"})
      .params<MaskParams>()
      .shapes(InferMask)
      .types(OutputTypeOfFirstInput)
      .set(kShapeProbe, kProbe)
      .kernel(BuildMask);

  OpDef(tx, "_npx_nonzero", "The coordinates of the elements that are not zero, a row for each.")
      .aliases({"_npi_nonzero"})
      .inputs({"x"})
      .shapes(InferNonzero)
      .types(OutputIs<DType::kInt64>)
      .set(kShapeProbe, kProbe)
      .kernel(BuildNonzero);

  DefineProbe(tx, kProbe, "Counts the elements of its last input that are not zero.")
      .variadic_inputs([](const NodeAttrs& /*attrs*/) { return kVarg; })
      .kernel(BuildCount);
}

}  // namespace opreg::ops
