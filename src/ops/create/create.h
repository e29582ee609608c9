// What the operators that make a tensor from parameters and shapes alone have in common.
#ifndef OPREG_OPS_CREATE_CREATE_H_
#define OPREG_OPS_CREATE_CREATE_H_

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
