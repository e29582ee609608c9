#include "ops/common/numpy.h"

#include <utility>

#include "graph/origin.h"
#include "opreg/rewriter.h"

namespace opreg::ops {
namespace {

DType Promoted(DType a, DType b) {
  if (a == b || b == DType::kBool) return a;
  if (a == DType::kBool) return b;
  if (IsFloat(a) != IsFloat(b)) return IsFloat(a) ? a : b;
  if (WidthOf(a) != WidthOf(b)) return WidthOf(a) > WidthOf(b) ? a : b;
  return IsFloat(a) ? DType::kFloat32 : DType::kInt32;  // Neither holds the other.
}

DType PromotedInputs(const TypeInference& types) {
  if (!types.inputs_known()) return DType::kUnknown;
  DType dtype = types.in(0);
  for (int i = 1; i < types.num_inputs(); ++i) dtype = Promoted(dtype, types.in(i));
  return dtype;
}

}  // namespace

DType TypeOfSum(DType dtype) { return dtype == DType::kBool ? DType::kInt64 : dtype; }

DType TypeOfQuotient(DType dtype) {
  return dtype == DType::kUnknown || IsFloat(dtype) ? dtype : DType::kFloat32;
}

void OutputIsPromoted(TypeInference& types) { types.set_out(0, PromotedInputs(types)); }

void OutputIsQuotient(TypeInference& types) {
  types.set_out(0, TypeOfQuotient(PromotedInputs(types)));
}

FLower LowerTo(std::string original) {
  return [original = std::move(original)](Rewriter& rewriter,
                                          const Node& node) -> std::optional<ValueId> {
    // The two treat the dtype that a converted node once had in different ways.
    const bool is_converted = node.attrs->dict.contains(kConvertedFrom);
    if (is_converted || !rewriter.View(node).is_all(DType::kFloat32)) return std::nullopt;
    return rewriter.Emit(original, node.attrs->dict, node.inputs);
  };
}

}  // namespace opreg::ops
