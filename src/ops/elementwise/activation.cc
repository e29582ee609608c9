// Activation, LeakyReLU and clip.
#include "ops/elementwise/activation.h"

#include <cmath>
#include <numbers>

#include "graph/rewriter.h"
#include "ops/common/elementwise.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"

namespace opreg::ops {
namespace {

constexpr int64_t kTranscendentalCost = 10;

template <typename T>
Kernel BuildActivation(KernelSetup& setup) {
  const auto type = setup.params<ActivationParams>().type;
  return ForEach(setup.out().shape.size(), kTranscendentalCost,
                 [=] OPREG_HD(int64_t i, const T* data, T* y) {
                   const T x = data[i];
                   switch (type) {
                     case ActivationParams::kRelu:
                       y[i] = Relu(x);
                       break;
                     case ActivationParams::kSigmoid:
                       y[i] = Sigmoid(x);
                       break;
                     case ActivationParams::kTanh:
                       y[i] = std::tanh(x);
                       break;
                     case ActivationParams::kSoftrelu:
                       y[i] = Relu(x) + std::log1p(std::exp(-std::abs(x)));
                       break;
                     case ActivationParams::kSoftsign:
                       y[i] = Softsign(x);
                       break;
                   }
                 });
}

float FixedSlope(const LeakyReluParams& p) {
  return p.type == LeakyReluParams::kRrelu ? (p.lower_bound + p.upper_bound) / 2 : p.slope;
}

// The axis along which prelu's slopes run, if they are a vector.
int SlopeAxis(const Shape& data) { return data.rank() > 1 ? 1 : 0; }

// The shape under which prelu's slopes broadcast to the data.
Shape SlopeShape(const Shape& data, const Shape& gamma) {
  if (gamma.rank() > 1) return gamma;
  return Shape::OfRank(data.rank(), 1).With(SlopeAxis(data), gamma.size());
}

void InferLeakyRelu(ShapeInference& shapes) {
  for (int i = 0; i < shapes.num_outputs(); ++i) shapes.Unify(0, i);
  const Shape data = shapes.in(0);
  if (shapes.num_inputs() == 1 || !data.has_rank()) return;
  RequireRank(shapes, 0, 1);
  const Shape gamma = shapes.in(1);
  if (gamma.rank() > 1) {
    RequireRank(shapes, 1, data.rank(), data.rank());
    Require(!shapes.inputs_known() || BroadcastShape(data, gamma) == data, "gamma has shape ",
            gamma, ", which does not broadcast to ", data);
  } else if (gamma.size() != 1) {
    shapes.set_in(1, {data[SlopeAxis(data)]});
  }
}

constexpr auto kPrelu = [] OPREG_HD(auto x, auto slope) { return x > 0 ? x : x * slope; };

template <typename T>
Kernel BuildPrelu(KernelSetup& setup) {
  const Shape& shape = setup.out().shape;
  const RowWalk walk(shape, BroadcastStrides(SlopeShape(shape, setup.in(1).shape), shape));
  return ForEach(walk.rows(), walk.row_length(),
                 [=] OPREG_HD(int64_t row, const T* x, const T* gamma, T* y) {
                   gamma += walk.RowStart(0, row);
                   for (int64_t i = 0, at = row * walk.row_length(); i < walk.row_length(); ++i) {
                     y[at + i] = kPrelu(x[at + i], gamma[i * walk.step(0)]);
                   }
                 });
}

template <typename T>
Kernel BuildLeakyRelu(KernelSetup& setup) {
  // Klambauer and others, "Self-normalizing neural networks", 2017.
  constexpr T kSeluScale = 1.0507009873554805;
  constexpr T kSeluAlpha = 1.6732632423543772;
  const auto type = setup.params<LeakyReluParams>().type;
  if (type == LeakyReluParams::kPrelu) return BuildPrelu<T>(setup);
  const T slope = FixedSlope(setup.params<LeakyReluParams>());
  return ForEach(setup.out().shape.size(), kTranscendentalCost,
                 [=] OPREG_HD(int64_t i, const T* data, T* y, T* mask) {
                   const T x = data[i];
                   if (type == LeakyReluParams::kElu) {
                     y[i] = x > 0 ? x : slope * std::expm1(x);
                   } else if (type == LeakyReluParams::kSelu) {
                     y[i] = kSeluScale * (x > 0 ? x : kSeluAlpha * std::expm1(x));
                   } else if (type == LeakyReluParams::kGelu) {
                     y[i] = x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<T>));
                   } else {
                     y[i] = kPrelu(x, slope);
                   }
                   if (mask != nullptr) mask[i] = slope;
                 });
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

struct ClipParams {
  void Declare(Fields& fields) {
    fields.Required("a_min", low, "The lowest value.");
    fields.Required("a_max", high, "The highest value.");
  }
  float low = 0;
  float high = 0;
};

template <typename T>
Kernel BuildClip(KernelSetup& setup) {
  const auto p = setup.params<ClipParams>();
  return ForEach(setup.out().shape.size(), 1, [=] OPREG_HD(int64_t i, const T* x, T* y) {
    y[i] = x[i] > p.high ? p.high : x[i] < p.low ? p.low : x[i];
  });
}

template <std::optional<Clamp> (*kClampOf)(const NodeView&)>
std::optional<Epilogue> AsEpilogue(const NodeView& node) {
  const std::optional<Clamp> clamp = kClampOf(node);
  return clamp ? std::optional(Epilogue{Epilogue::kClamp, *clamp}) : std::nullopt;
}

}  // namespace

std::optional<Clamp> ClampOfActivation(const NodeView& node) {
  if (node.params<ActivationParams>().type != ActivationParams::kRelu) return std::nullopt;
  return Clamp{.low = 0};
}

std::optional<Clamp> ClampOfLeakyRelu(const NodeView& node) {
  const auto& p = node.params<LeakyReluParams>();
  if (p.type != LeakyReluParams::kLeaky || !std::isfinite(p.slope)) return std::nullopt;
  return Clamp{.slope = p.slope};
}

std::optional<Clamp> ClampOfClip(const NodeView& node) {
  const auto& p = node.params<ClipParams>();
  return p.low <= p.high ? std::optional(Clamp{1, p.low, p.high}) : std::nullopt;
}

void RegisterActivation(Transaction& tx) {
  DefineElementwise(tx, "Activation", "An activation function without parameters.")
      .aliases({"_npx_activation"})
      .inputs({"data"})
      .params<ActivationParams>()
      .same_shape()
      .set(kEpilogue, AsEpilogue<ClampOfActivation>)
      .real_kernel(BuildActivation<float>, BuildActivation<double>);

  OpDef(tx, "LeakyReLU", "An activation function that lets some of a negative input through.")
      .aliases({"_npx_leaky_relu"})
      .inputs({"data", "gamma"}, CountOf(&LeakyReluParams::num_inputs))
      .params<LeakyReluParams>()
      .outputs({"output", "mask"}, CountOf(&LeakyReluParams::num_outputs))
      .shapes(InferLeakyRelu)
      .inplace_inputs({0})
      .set(kLower, LowerPrelu)
      .set(kEpilogue, AsEpilogue<ClampOfLeakyRelu>)
      .set(kChannelsLast, UnlessPrelu)
      .real_kernel(BuildLeakyRelu<float>, BuildLeakyRelu<double>);

  DefineBroadcast(tx, "_opreg_prelu", "a if it is positive, else a * b, with broadcasting.",
                  RowsOf(kPrelu));

  DefineElementwise(tx, "clip", "Limits each element to a range.")
      .aliases({"_npi_clip", "_sparse_clip"})
      .inputs({"data"})
      .params<ClipParams>()
      .same_shape()
      .set(kEpilogue, AsEpilogue<ClampOfClip>)
      .real_kernel(BuildClip<float>, BuildClip<double>);
}

}  // namespace opreg::ops
