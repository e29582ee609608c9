// Activation, LeakyReLU and clip.
#include "ops/elementwise/activation.h"

#include <cmath>

#include "graph/training.h"
#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/elementwise/define_formula.h"
#include "ops/elementwise/functions.h"

namespace opreg::ops {
namespace {

constexpr int64_t kTranscendentalCost = 10;

// The axis along which prelu's slopes run, if they are a vector.
int SlopeAxis(const Shape& data) { return data.rank() > 1 ? 1 : 0; }

// The shape under which prelu's slopes broadcast to the data. A matrix is for its first two axes.
Shape SlopeShape(const Shape& data, const Shape& gamma) {
  if (gamma.rank() > 1) return Shape(gamma).Append(Shape::OfRank(data.rank() - gamma.rank(), 1));
  return Shape::OfRank(data.rank(), 1).With(SlopeAxis(data), gamma.size());
}

void InferLeakyRelu(ShapeInference& shapes) {
  for (int i = 0; i < shapes.num_outputs(); ++i) shapes.Unify(0, i);
  const Shape data = shapes.in(0);
  if (shapes.num_inputs() == 1 || !data.has_rank()) return;
  RequireRank(shapes, 0, 1);
  const Shape gamma = shapes.in(1);
  if (gamma.rank() > 1) {
    if (gamma.rank() > 2 || data.rank() < 2) RequireRank(shapes, 1, data.rank(), data.rank());
    Require(!shapes.inputs_known() || BroadcastShape(data, SlopeShape(data, gamma)) == data,
            "gamma has shape ", gamma, ", which does not broadcast to ", data);
  } else if (gamma.size() != 1) {
    shapes.set_in(1, {data[SlopeAxis(data)]});
  }
}

template <typename T>
Kernel BuildPrelu(KernelSetup& setup) {
  const Shape& shape = setup.out().shape;
  const RowOffsets offsets(shape, BroadcastStrides(SlopeShape(shape, setup.in(1).shape), shape));
  return ForEach(offsets.rows(), offsets.row_length(),
                 [=] OPREG_HD(int64_t row, const T* x, const T* gamma, T* y) {
                   gamma += offsets.RowStart(0, row);
                   for (int64_t i = 0, at = row * offsets.row_length(); i < offsets.row_length();
                        ++i) {
                     y[at + i] = Prelu(x[at + i], gamma[i * offsets.step(0)]);
                   }
                 });
}

template <typename T>
Kernel BuildLeakyRelu(KernelSetup& setup) {
  const auto function = setup.params<LeakyReluParams>();
  if (function.type == LeakyReluParams::kPrelu) return BuildPrelu<T>(setup);
  return ForEach(setup.out().shape.size(), kTranscendentalCost,
                 [=] OPREG_HD(int64_t i, const T* x, T* y, T* mask) {
                   y[i] = function(x[i]);
                   if (mask != nullptr) mask[i] = function.fixed_slope();
                 });
}

std::optional<LeakyReluParams> DescribeLeakyRelu(const NodeView& node) {
  if (node.num_inputs() > 1 || node.num_outputs() > 1) return std::nullopt;
  return node.params<LeakyReluParams>();
}

// As a broadcasting operator, prelu works in any layout.
std::optional<ValueId> LowerPrelu(Rewriter& rewriter, const Node& node) {
  if (node.inputs.size() == 1) return std::nullopt;
  const Shape shape = SlopeShape(rewriter.shape(node.inputs[0]), rewriter.shape(node.inputs[1]));
  return rewriter.Emit("_opreg_prelu", {},
                       {node.inputs[0], rewriter.Reshape(node.inputs[1], shape)});
}

std::optional<ChannelsLast> UnlessPrelu(const NodeView& node) {
  return node.num_inputs() == 1 ? AnyLayout(node) : std::nullopt;
}

template <typename Params>
std::optional<Epilogue> AsEpilogue(const NodeView& node) {
  const std::optional<FusedActivation> activation = AsFusedActivation(node.params<Params>());
  return activation ? std::optional(Epilogue{Epilogue::kActivation, *activation}) : std::nullopt;
}

AttrDict LeakyReluInTraining(const NodeAttrs& attrs) {
  Require(attrs.params<LeakyReluParams>().type != LeakyReluParams::kRrelu,
          "it would draw its slopes at random");
  return {};
}

}  // namespace

std::optional<FusedActivation> AsFusedActivation(const ActivationParams& p) {
  if (p.type != ActivationParams::kRelu) return std::nullopt;
  return FusedActivation{.low = 0};
}

std::optional<FusedActivation> AsFusedActivation(const LeakyReluParams& p) {
  if (p.type != LeakyReluParams::kLeaky || !std::isfinite(p.slope)) return std::nullopt;
  return FusedActivation{.slope = p.slope};
}

std::optional<FusedActivation> AsFusedActivation(const ClipParams& p) {
  return p.low <= p.high ? std::optional(FusedActivation{1, p.low, p.high}) : std::nullopt;
}

void RegisterActivation(Transaction& tx) {
  DefineFormula<ActivationParams>(tx, "Activation", "An activation function without parameters.",
                                  kTranscendentalCost)
      .aliases({"_npx_activation"})
      .set(kEpilogue, AsEpilogue<ActivationParams>);

  OpDef(tx, "LeakyReLU", "An activation function that lets some of a negative input through.")
      .aliases({"_npx_leaky_relu"})
      .inputs({"data", "gamma"}, CountOf(&LeakyReluParams::num_inputs))
      .params<LeakyReluParams>()
      .outputs({"output", "mask"}, CountOf(&LeakyReluParams::num_outputs))
      .shapes(InferLeakyRelu)
      .inplace_inputs({0})
      .set(kLower, LowerPrelu)
      .set(kLoweredTo, {"_opreg_prelu"})
      .set(kFitsAnySize, true)
      .set(kEpilogue, AsEpilogue<LeakyReluParams>)
      .set(kChannelsLast, OfAnyRank(UnlessPrelu))
      .set(kInTraining, LeakyReluInTraining)
      .primitive(DescribeLeakyRelu)
      .real_kernel(BuildLeakyRelu<float>, BuildLeakyRelu<double>);

  constexpr const char* kPrelu = "a if it is positive, else a * b";
  const BinaryFunction prelu = FindBinaryFunction(kPrelu);
  DefineBroadcast(tx, "_opreg_prelu", Str(kPrelu, ", with broadcasting."), prelu.rows)
      .primitive(FixedDesc(BinaryDesc{prelu.position}, kPrelu));

  DefineFormula<ClipParams>(tx, "clip", "Limits each element to a range.", /*cost=*/1)
      .aliases({"_npi_clip", "_sparse_clip"})
      .set(kEpilogue, AsEpilogue<ClipParams>)
      .integer_kernel(Applying<ClipParams, WrappingInt>(/*cost=*/1));
}

}  // namespace opreg::ops
