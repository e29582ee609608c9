// Softmax over the elements that a mask lets through.
#include <cmath>

#include "ops/common/expanding.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

struct MaskedSoftmaxParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to normalise.");
    fields.Optional("temperature", temperature, "What to divide the data by first.");
    fields.Ignored({"normalize"});  // Whether to guard against overflow, which is always done.
  }
  int64_t axis = -1;
  std::optional<double> temperature;
};

void InferMaskedSoftmax(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  if (!shapes.inputs_known()) return;
  const Shape data = shapes.in(0);
  data.Axis(shapes.params<MaskedSoftmaxParams>().axis);
  Require(BroadcastShape(shapes.in(1), data) == data, "the mask has shape ", shapes.in(1),
          ", which does not broadcast to ", data);
}

template <bool kLogarithm>
ValueId ExpandMaskedSoftmax(Rewriter& rewriter, const Node& node) {
  const auto mask = [&](ValueId data, double filler) {
    return rewriter.Emit("_npi_where_rscalar", {{"scalar", Str(filler)}}, {node.inputs[1], data});
  };
  AttrDict attrs = node.attrs->dict;
  attrs.erase("normalize");
  const ValueId weights = rewriter.Emit(kLogarithm ? "log_softmax" : "softmax", attrs,
                                        {mask(node.inputs[0], -INFINITY)});
  return mask(weights, kLogarithm ? -INFINITY : 0);  // A row with nothing left was NaN.
}

void DefineMaskedSoftmax(Transaction& tx, const char* name, const char* description,
                         FExpand expand) {
  OpDef(tx, name, description)
      .aliases({Str("_npx_", name)})
      .inputs({"data", "mask"})
      .params<MaskedSoftmaxParams>()
      .shapes(InferMaskedSoftmax)
      .types(FloatData)
      .set(kExpand, std::move(expand));
}

}  // namespace

void RegisterMaskedSoftmax(Transaction& tx) {
  DefineMaskedSoftmax(tx, "masked_softmax",
                      "The softmax of the elements where the mask is true. The others give 0.",
                      Expanding(ExpandMaskedSoftmax<false>));
  DefineMaskedSoftmax(tx, "masked_log_softmax", "The logarithm of masked_softmax.",
                      Expanding(ExpandMaskedSoftmax<true>));
}

}  // namespace opreg::ops
