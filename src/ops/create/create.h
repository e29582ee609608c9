// What the operators that make a tensor from parameters and shapes alone have in common.
#ifndef OPREG_OPS_CREATE_CREATE_H_
#define OPREG_OPS_CREATE_CREATE_H_

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/elements.h"
#include "opreg/op_def.h"
#include "ops/common/for_each.h"

namespace opreg::ops {

struct Created {
  void DeclareType(Fields& fields) {
    fields.Optional("dtype", dtype, "The dtype of the output.");
    fields.Ignored({"ctx"});
  }
  DType dtype = DType::kFloat32;
};

// Gives output 0 the extents of a "shape" parameter. What uses the output decides those that are
// -1. Outside NumPy mode it also decides those that are 0, and all if there are none.
inline void InferGivenShape(ShapeInference& shapes, std::optional<Ints> extents) {
  if (!extents) return;
  if (!shapes.numpy_shapes()) {
    if (extents->empty()) return;
    std::replace(extents->begin(), extents->end(), int64_t{0}, kUnknownExtent);
  }
  shapes.set_out(0, Shape(*extents));
}

// An operator without inputs, whose Params have a `dtype`.
template <typename Params>
OpDef DefineCreation(Transaction& tx, std::string_view name, std::string description,
                     SourceLocation where = SourceLocation::Here()) {
  OpDef op(tx, name, std::move(description), where);
  op.inputs({}).params<Params>();
  return op.types([](TypeInference& types) { types.set_out(0, types.params<Params>().dtype); });
}

// A kernel that sets element i of the output to element(i), converted to the output's dtype.
template <typename Element>
Kernel Generate(const KernelSetup& setup, const Element& element) {
  constexpr int64_t kCost = 4;
  return ForEach(setup.out().shape.size(), kCost,
                 [=, dtype = setup.out().dtype] OPREG_HD(int64_t i, void* y) {
                   StoreElement(y, dtype, i, element(i));
                 });
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_CREATE_CREATE_H_
