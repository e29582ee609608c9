#include "ops/nn/scale_shift.h"

#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

int AxisOf(const NodeView& node) {
  return node.in(0).shape.Axis(node.params<ScaleShiftParams>().axis);
}

void InferScaleShift(ShapeInference& shapes) {
  const Shape data = shapes.in(0);
  const Shape channels = {data[data.Axis(shapes.params<ScaleShiftParams>().axis)]};
  shapes.set_in(1, channels);
  shapes.set_in(2, channels);
  shapes.set_out(0, data);
}

// As in a batch norm, half-precision data has float32 coefficients.
void InferScaleShiftTypes(TypeInference& types) {
  types.Unify(0, 0);
  if (types.out() == DType::kUnknown) return;
  const DType coefficients = types.out() == DType::kFloat16 ? DType::kFloat32 : types.out();
  for (const int input : {1, 2}) types.set_in(input, coefficients);
}

ScaleShiftDesc DescribeScaleShift(const NodeView& node) {
  return {{node.in(0).shape, AxisOf(node)}, node.params<ScaleShiftParams>().activation};
}

template <typename T>
Kernel BuildScaleShift(KernelSetup& setup) {
  const AroundAxis around(setup.in(0).shape, AxisOf(setup));
  const FusedActivation activation = setup.params<ScaleShiftParams>().activation;
  return ForEach(around.outer * around.extent, around.inner,
                 [=] OPREG_HD(int64_t row, const T* x, const T* scale, const T* shift, T* y) {
                   const int64_t c = row % around.extent;
                   for (int64_t i = row * around.inner; i < (row + 1) * around.inner; ++i) {
                     y[i] = activation(x[i] * scale[c] + shift[c]);
                   }
                 });
}

std::optional<Epilogue> AsEpilogue(const NodeView& node) {
  if (AxisOf(node) != 1) return std::nullopt;
  return Epilogue{Epilogue::kScaleShift, node.params<ScaleShiftParams>().activation};
}

std::optional<ValueId> AbsorbActivation(Rewriter& rewriter, const Node& node,
                                        const Epilogue& epilogue,
                                        const std::vector<ValueId>& /*operands*/) {
  ScaleShiftParams p = node.attrs->params<ScaleShiftParams>();
  if (epilogue.kind != Epilogue::kActivation || p.activation != FusedActivation())
    return std::nullopt;
  p.activation = epilogue.activation;
  return EmitScaleShift(rewriter, p, node.inputs[0], node.inputs[1], node.inputs[2]);
}

ChannelsLast ScaleShiftChannelsLast(const NodeView& node) {
  ScaleShiftParams p = node.params<ScaleShiftParams>();
  p.axis = ChannelsLastAxis(AxisOf(node), node.out().shape.rank());
  return {.inputs = {0}, .params = p};
}

}  // namespace

ValueId EmitScaleShift(Rewriter& rewriter, const ScaleShiftParams& params, ValueId data,
                       ValueId scale, ValueId shift) {
  return rewriter.EmitTyped("_opreg_scale_shift", params, {data, scale, shift});
}

void RegisterScaleShift(Transaction& tx) {
  OpDef(tx, "_opreg_scale_shift",
        "activation(data * scale + shift), with one scale and shift per channel.")
      .inputs({"data", "scale", "shift"})
      .params<ScaleShiftParams>()
      .forward_shapes(InferScaleShift)
      .types(InferScaleShiftTypes)
      .inplace_inputs({0})
      .primitive(DescribeScaleShift)
      .set(kEpilogue, AsEpilogue)
      .set(kAbsorb, AbsorbActivation)
      .set(kChannelsLast, OfAnyRank(ScaleShiftChannelsLast))
      .set(kFitsAnySize, true)
      .real_kernel(BuildScaleShift<float>, BuildScaleShift<double>);
}

}  // namespace opreg::ops
