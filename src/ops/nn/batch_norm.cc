// BatchNorm and its variants. At inference all of them use the moving statistics.
#include "ops/nn/batch_norm.h"

#include "base/elements.h"
#include "graph/training.h"
#include "opreg/primitive.h"
#include "opreg/rewriter.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/nn/convolution.h"
#include "ops/nn/scale_shift.h"

namespace opreg::ops {
namespace {

enum Input { kData, kGamma, kBeta, kMean, kVariance };

void InferBatchNorm(ShapeInference& shapes) {
  shapes.Unify(kData, 0);
  const Shape data = shapes.in(kData);
  if (!data.has_rank()) return;
  const Shape channels = {data[data.Axis(shapes.params<BatchNormParams>().axis)]};
  for (int input = kGamma; input <= kVariance; ++input) shapes.set_in(input, channels);
  for (int output = 1; output < shapes.num_outputs(); ++output) shapes.set_out(output, channels);
}

// Half-precision models keep their statistics in float32.
void InferBatchNormTypes(TypeInference& types) {
  types.Unify(kData, 0);
  const DType data = types.in(kData);
  if (data == DType::kUnknown) return;
  Require(IsFloat(data), "it needs floats, but its input is ", data);
  const DType statistics = data == DType::kFloat64 ? data : DType::kFloat32;
  for (int input = kGamma; input <= kVariance; ++input) types.set_in(input, statistics);
  for (int output = 1; output < types.num_outputs(); ++output) types.set_out(output, statistics);
}

template <typename T>
Kernel BuildBatchNorm(KernelSetup& setup, FusedActivation activation) {
  const auto p = setup.params<BatchNormParams>();
  const AroundAxis around(setup.in(kData).shape, p.axis);
  return ForEach(around.extent, around.rows(),
                 [=] OPREG_HD(int64_t c, const T* x, const T* gamma, const T* beta, const T* mean,
                              const T* variance, T* y, T* out_mean, T* out_inverse) {
                   const BatchNormTerms<T> terms(p, c, gamma, beta, mean, variance);
                   for (int64_t outer = 0; outer < around.outer; ++outer) {
                     const int64_t first = (outer * around.extent + c) * around.inner;
                     for (int64_t i = first; i < first + around.inner; ++i) {
                       y[i] = activation((x[i] - mean[c]) * terms.scale + beta[c]);
                     }
                   }
                   out_mean[c] = mean[c];
                   out_inverse[c] = terms.inverse_deviation;
                 });
}

template <typename T>
Kernel BuildTerms(KernelSetup& setup) {
  const auto p = setup.params<BatchNormParams>();
  return ForEach(setup.out().shape.size(), 1,
                 [=] OPREG_HD(int64_t c, const T* gamma, const T* beta, const T* mean,
                              const T* variance, T* scale, T* shift) {
                   const BatchNormTerms<T> terms(p, c, gamma, beta, mean, variance);
                   scale[c] = terms.scale;
                   shift[c] = terms.shift;
                 });
}

// The bias of the convolution that was emitted last, if that computes `data` and could take it in.
const Value* BiasBefore(const Graph& graph, ValueId data) {
  if (graph.nodes.empty()) return nullptr;
  const Node& last = graph.nodes.back();
  if (last.outputs[0] != data || AsFusedConv(*last.attrs) == nullptr) return nullptr;
  return &graph.values[last.inputs[FusedConvParams::kShift]];
}

// Whether x * scale + shift is known to be good enough. Its two terms cancel, so it loses as many
// digits as the mean, and a bias that joins the shift, have over the deviation.
bool IsNearZero(const NodeView& node) {
  constexpr double kMostDeviations = 256;  // The error is then 1.5e-5 deviations.
  const Value& mean = node.in(kMean);
  const Value& variance = node.in(kVariance);
  if (!mean.constant || !variance.constant) return false;
  const Value* bias = BiasBefore(node.graph(), node.node().inputs[kData]);
  const bool has_bias = bias != nullptr && bias->constant && bias->shape == mean.shape;
  const double eps = node.params<BatchNormParams>().eps;
  for (int64_t c = 0; c < mean.shape.size(); ++c) {
    const auto of = [c](const Value& value) {
      return LoadElement<double>(value.constant->bytes.data(), value.dtype, c);
    };
    const double offset = std::abs(of(mean)) + (has_bias ? std::abs(of(*bias)) : 0);
    if (offset > kMostDeviations * std::sqrt(of(variance) + eps)) return false;
  }
  return true;
}

// The terms depend only on weights, so they are folded, and the rest can join a convolution.
std::optional<ValueId> LowerBatchNorm(Rewriter& rewriter, const Node& node,
                                      const FusedActivation& activation) {
  const int64_t axis = node.attrs->params<BatchNormParams>().axis;
  ValueId data = node.inputs[kData];
  ValueId mean = node.inputs[kMean];
  if (!IsNearZero(rewriter.View(node))) {  // The mean is subtracted in a step of its own.
    if (rewriter.dtype(data) != rewriter.dtype(mean)) return std::nullopt;
    const Shape shape = rewriter.shape(data);
    const int64_t channels = shape[shape.Axis(axis)];
    const Shape along_axis = Shape::OfRank(shape.rank(), 1).With(shape.Axis(axis), channels);
    data = rewriter.Emit("broadcast_sub", {}, {data, rewriter.Reshape(mean, along_axis)});
    mean = rewriter.Cast(rewriter.Filled(channels, 0), rewriter.dtype(mean));
  }
  const std::vector<ValueId> terms =
      rewriter.Emit(MakeAttrs(rewriter.context().registry, "_opreg_batch_norm_terms", *node.attrs,
                              node.attrs->dict),
                    {node.inputs[kGamma], node.inputs[kBeta], mean, node.inputs[kVariance]});
  return EmitScaleShift(rewriter, {axis, activation}, data, terms[0], terms[1]);
}

AttrDict BatchNormInTraining(const NodeAttrs& attrs) {
  bool is_frozen = false;
  Fields(attrs.dict).Optional("use_global_stats", is_frozen, "");
  Require(is_frozen, "it would take its statistics from the batch");
  return {};
}

OpDef DefineBatchNorm(Transaction& tx, std::string_view name, std::string description,
                      FusedActivation activation = {}) {
  return OpDef(tx, name, std::move(description))
      .inputs({"data", "gamma", "beta", "moving_mean", "moving_var"})
      .params<BatchNormParams>()
      .auxiliary_inputs({kMean, kVariance})
      .set(kIgnoreInputs,
           [](const NodeAttrs& attrs) {
             return attrs.params<BatchNormParams>().fix_gamma ? std::vector<int>{kGamma}
                                                              : std::vector<int>();
           })
      .outputs({"output", "mean", "var"})
      .visible_outputs(CountOf(&BatchNormParams::num_visible))
      .shapes(InferBatchNorm)
      .types(InferBatchNormTypes)
      .set(kLower, [=](Rewriter& rewriter,
                       const Node& node) { return LowerBatchNorm(rewriter, node, activation); })
      .set(kLoweredTo, {"_opreg_scale_shift"})
      .set(kFitsAnySize, true)
      .set(kInTraining, BatchNormInTraining)
      .primitive([=](const NodeView& node) {
        return BatchNormDesc{node.params<BatchNormParams>(), activation};
      })
      .real_kernel([=](KernelSetup& setup) { return BuildBatchNorm<float>(setup, activation); },
                   [=](KernelSetup& setup) { return BuildBatchNorm<double>(setup, activation); });
}

}  // namespace

void RegisterBatchNorm(Transaction& tx) {
  DefineBatchNorm(tx, "BatchNorm", "Normalises each channel by its moving mean and variance.")
      .aliases({"_npx_batch_norm", "CuDNNBatchNorm"});
  DefineBatchNorm(tx, "BatchNorm_v1", "The older name of BatchNorm.");
  DefineBatchNorm(tx, "_contrib_SyncBatchNorm", "BatchNorm as it is trained across devices.")
      .aliases({"_npx_sync_batch_norm"});
  DefineBatchNorm(tx, "_contrib_BatchNormWithReLU", "BatchNorm, then relu.", {.low = 0})
      .aliases({"_npx_batch_norm_with_relu"});

  OpDef(tx, "_opreg_batch_norm_terms", "The scale and shift that a batch norm amounts to.")
      .inputs({"gamma", "beta", "moving_mean", "moving_var"})
      .params<BatchNormParams>()
      .outputs({"scale", "shift"})
      .same_shape()
      .real_kernel(BuildTerms<float>, BuildTerms<double>);
}

}  // namespace opreg::ops
