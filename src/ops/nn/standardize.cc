// InstanceNorm, LayerNorm and GroupNorm: (x - mean) / sqrt(variance + eps) * gamma + beta, with
// statistics that come from the data itself.
#include "ops/nn/standardize.h"

#include <cmath>

#include "graph/rewriter.h"
#include "ops/common/image_layout.h"
#include "ops/common/jobs.h"
#include "ops/common/rules.h"
#include "ops/nn/line_bundle.h"

namespace opreg::ops {
namespace {

constexpr std::string_view kEpsHelp = "Added to the variance.";

struct InstanceNormParams : ImageLayout {
  void Declare(Fields& fields) {
    fields.Optional("eps", eps, kEpsHelp);
    DeclareLayout(fields);
  }
  float eps = 1e-3F;
};

struct StatisticsParams {
  void DeclareStatistics(Fields& fields) {
    fields.Optional("eps", eps, kEpsHelp);
    fields.Optional("output_mean_var", output_mean_var,
                    "Also give the mean and sqrt(variance + eps).");
  }

  float eps = 1e-5F;
  bool output_mean_var = false;
};

struct LayerNormParams : StatisticsParams {
  void Declare(Fields& fields) {
    fields.Optional("axis", axis, "The axis to normalise along.");
    DeclareStatistics(fields);
  }
  int64_t axis = -1;
};

struct GroupNormParams : StatisticsParams {
  void Declare(Fields& fields) {
    fields.Optional("num_groups", groups, "How many groups the channels form.").AtLeast(1);
    DeclareStatistics(fields);
  }
  int64_t groups = 1;
};

template <typename Params>
uint32_t NumVisible(const NodeAttrs& attrs) {
  return attrs.params<Params>().output_mean_var ? 3 : 1;
}

template <typename T>
OPREG_HD void Standardize(const StandardizeJob& job, const LineBundle& bundle, const T* x,
                          const T* gamma, const T* beta, T* y, T* mean_out, T* spread_out) {
  const int64_t extent = job.around.extent;
  double sums[LineBundle::kMaxLines];
  T mean[LineBundle::kMaxLines];
  T factor[LineBundle::kMaxLines];
  int64_t first_coefficient[LineBundle::kMaxLines];
  bundle.Sum(sums, [&](int64_t at, int64_t /*line*/) { return x[at]; });
  for (int64_t line = 0; line < bundle.lines(); ++line) mean[line] = sums[line] / extent;
  bundle.Sum(sums,
             [&](int64_t at, int64_t line) { return (x[at] - mean[line]) * (x[at] - mean[line]); });
  for (int64_t line = 0; line < bundle.lines(); ++line) {
    const int64_t number = bundle.first_line() + line;
    const double variance = sums[line] / extent;
    const double deviation = std::sqrt(variance + job.eps);
    factor[line] = 1 / deviation;
    first_coefficient[line] = number % job.period * job.line_step;
    if (mean_out == nullptr) continue;
    mean_out[number] = mean[line];
    spread_out[number] = job.gives_variance ? variance : deviation;
  }
  const auto rescale = [&](const T* scales, const T* shifts, const auto& index_of) {
    bundle.Visit([&](int64_t at, int64_t line, int64_t k) {
      const int64_t i = index_of(line, k);
      y[at] = (x[at] - mean[line]) * factor[line] * scales[i] + shifts[i];
    });
  };
  // The last case is general. The others read their coefficients in order, and so vectorise.
  if (job.run_length == extent) {
    T scales[LineBundle::kMaxLines];
    T shifts[LineBundle::kMaxLines];
    for (int64_t line = 0; line < bundle.lines(); ++line) {
      scales[line] = gamma[first_coefficient[line]];
      shifts[line] = beta[first_coefficient[line]];
    }
    rescale(scales, shifts, [](int64_t line, int64_t /*k*/) { return line; });
  } else if (job.line_step == 0 && job.run_length == 1) {
    rescale(gamma, beta, [](int64_t /*line*/, int64_t k) { return k; });
  } else {
    rescale(gamma, beta,
            [&](int64_t line, int64_t k) { return first_coefficient[line] + k / job.run_length; });
  }
}

template <typename T>
Kernel BuildStandardize(const StandardizeJob& job) {
  return ForEach(LineBundle::Count(job.around), LineBundle::Cost(job.around),
                 [=] OPREG_HD(int64_t index, const T* x, const T* gamma, const T* beta, T* y,
                              T* mean, T* spread) {
                   Standardize(job, LineBundle(job.around, index), x, gamma, beta, y, mean, spread);
                 });
}

void SetAffineAndStatistics(ShapeInference& shapes, int64_t coefficients, const Shape& statistics) {
  shapes.set_in(1, {coefficients});
  shapes.set_in(2, {coefficients});
  for (int i = 1; i < shapes.num_outputs(); ++i) shapes.set_out(i, statistics);
}

void InferInstanceNorm(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  const auto& p = shapes.params<InstanceNormParams>();
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  if (p.layout == ImageLayout::kNhwc) RequireRank(shapes, 0, 4, 4);
  RequireRank(shapes, 0, 3);
  const int64_t channels = data[p.channel_axis()];
  SetAffineAndStatistics(shapes, channels, {data[0], channels});
}

StandardizeJob JobOfInstanceNorm(const NodeView& node) {
  const auto& p = node.params<InstanceNormParams>();
  const Shape& data = node.in(0).shape;
  const int64_t channels = data[p.channel_axis()];
  const AroundAxis lines(p.layout == ImageLayout::kNhwc
                             ? Shape{data[0], data.size(1, 3), channels}
                             : Shape{data.size(0, 2), data.size(2, data.rank())},
                         1);
  return {.around = lines,
          .eps = p.eps,
          .period = channels,
          .line_step = 1,
          .run_length = lines.extent,
          .gives_variance = true};
}

// Without the statistics, whose rank is not 4, the node can change its layout.
std::optional<ValueId> LowerInstanceNorm(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("_opreg_instance_norm", node.attrs->dict, node.inputs);
}

void InferLayerNorm(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  const Shape data = shapes.in(0);
  if (!data.has_rank()) return;
  const int axis = data.Axis(shapes.params<LayerNormParams>().axis);
  SetAffineAndStatistics(shapes, data[axis], data.With(axis, 1));
}

// MXNet 1.x keeps one gamma and beta per group, and MXNet 2.0 one per channel.
void InferGroupNorm(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  RequireRank(shapes, 0, 3);
  const Shape data = shapes.in(0);
  if (!data.is_known()) return;
  const int64_t groups = shapes.params<GroupNormParams>().groups;
  Require(data[1] % groups == 0, data[1], " channels do not form ", groups, " equal groups");
  const bool per_channel = data[1] > 0 && shapes.in(1) == Shape{data[1]};
  SetAffineAndStatistics(shapes, per_channel ? data[1] : groups, {data[0], groups});
}

StandardizeJob JobOfGroupNorm(const NodeView& node) {
  const auto& p = node.params<GroupNormParams>();
  const Shape& data = node.in(0).shape;
  const AroundAxis view({data[0] * p.groups, data.size(1, data.rank()) / p.groups}, 1);
  const int64_t per_group = node.in(1).shape[0] / p.groups;
  return {.around = view,
          .eps = p.eps,
          .period = p.groups,
          .line_step = per_group,
          .run_length = view.extent / per_group};
}

OpDef DefineNorm(Transaction& tx, std::string_view name, std::string description,
                 StandardizeJob (*job)(const NodeView&),
                 SourceLocation where = SourceLocation::Here()) {
  return OpDef(tx, name, std::move(description), where)
      .inputs({"data", "gamma", "beta"})
      .types(AllFloats)
      .inplace_inputs({0})
      .set(kJob, job)
      .real_kernel([job](KernelSetup& setup) { return BuildStandardize<float>(job(setup)); },
                   [job](KernelSetup& setup) { return BuildStandardize<double>(job(setup)); });
}

}  // namespace

StandardizeJob JobOfLayerNorm(const NodeView& node) {
  const auto& p = node.params<LayerNormParams>();
  return {.around = {node.in(0).shape, p.axis},
          .eps = p.eps,
          .period = 1,
          .line_step = 0,
          .run_length = 1};
}

void RegisterStandardize(Transaction& tx) {
  DefineNorm(tx, "InstanceNorm", "Standardises each channel of each sample.", JobOfInstanceNorm)
      .params<InstanceNormParams>()
      .outputs({"output", "mean", "var"})
      .visible_outputs(1)
      .shapes(InferInstanceNorm)
      .set(kLower, LowerInstanceNorm);

  DefineNorm(tx, "_opreg_instance_norm", "InstanceNorm without its hidden outputs.",
             JobOfInstanceNorm)
      .params<InstanceNormParams>()
      .shapes(InferInstanceNorm)
      .set(kChannelsLast, SwitchLayout<InstanceNormParams>);

  DefineNorm(tx, "LayerNorm", "Standardises along one axis.", JobOfLayerNorm)
      .aliases({"_npx_layer_norm"})
      .params<LayerNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(NumVisible<LayerNormParams>)
      .shapes(InferLayerNorm);

  DefineNorm(tx, "GroupNorm",
             "Standardises each group of channels of each sample. gamma and beta have one value "
             "per group, or one per channel.",
             JobOfGroupNorm)
      .params<GroupNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(NumVisible<GroupNormParams>)
      .shapes(InferGroupNorm);
}

}  // namespace opreg::ops
