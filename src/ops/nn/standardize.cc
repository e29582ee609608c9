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

enum class Dispersion { kVariance, kDeviation };  // What output 2 holds.

// Standardises each line of `view`. index_of(line)(position) is the place in gamma and beta.
template <typename T, typename IndexOf>
Kernel Standardize(const AroundAxis& view, float eps, Dispersion kind, const IndexOf& index_of) {
  return ForEach(LineBundle::Count(view), LineBundle::Cost(view),
                 [=] OPREG_HD(int64_t index, const T* x, const T* gamma, const T* beta, T* y,
                              T* mean_out, T* spread_out) {
                   const LineBundle bundle(view, index);
                   const int64_t first = bundle.first_line();
                   double sums[LineBundle::kMaxLines];
                   T mean[LineBundle::kMaxLines];
                   T factor[LineBundle::kMaxLines];
                   decltype(index_of(0)) index_in[LineBundle::kMaxLines];
                   bundle.Sum(sums, [&](int64_t at, int64_t /*line*/) { return x[at]; });
                   for (int64_t line = 0; line < bundle.lines(); ++line)
                     mean[line] = sums[line] / view.extent;
                   bundle.Sum(sums, [&](int64_t at, int64_t line) {
                     return (x[at] - mean[line]) * (x[at] - mean[line]);
                   });
                   for (int64_t line = 0; line < bundle.lines(); ++line) {
                     const double variance = sums[line] / view.extent;
                     const double deviation = std::sqrt(variance + eps);
                     factor[line] = 1 / deviation;
                     index_in[line] = index_of(first + line);
                     if (mean_out == nullptr) continue;
                     mean_out[first + line] = mean[line];
                     spread_out[first + line] =
                         kind == Dispersion::kVariance ? variance : deviation;
                   }
                   bundle.Visit([&](int64_t at, int64_t line, int64_t k) {
                     const int64_t i = index_in[line](k);
                     y[at] = (x[at] - mean[line]) * factor[line] * gamma[i] + beta[i];
                   });
                 });
}

// Where in gamma and beta the position k of a line belongs.
struct SameForLine {
  OPREG_HD int64_t operator()(int64_t /*k*/) const { return index; }
  int64_t index;
};
struct ByPosition {
  OPREG_HD int64_t operator()(int64_t k) const { return k; }
};
struct ByRun {
  OPREG_HD int64_t operator()(int64_t k) const { return first + k / run_length; }
  int64_t first;
  int64_t run_length;
};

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
  return {lines, p.eps, channels, 1, lines.extent, true};
}

template <typename T>
Kernel BuildInstanceNorm(KernelSetup& setup) {
  const StandardizeJob job = JobOfInstanceNorm(setup);
  const int64_t channels = job.period;
  return Standardize<T>(job.around, job.eps, Dispersion::kVariance,
                        [=] OPREG_HD(int64_t line) { return SameForLine{line % channels}; });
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

template <typename T>
Kernel BuildLayerNorm(KernelSetup& setup) {
  const auto& p = setup.params<LayerNormParams>();
  return Standardize<T>(AroundAxis(setup.in(0).shape, p.axis), p.eps, Dispersion::kDeviation,
                        [] OPREG_HD(int64_t /*line*/) { return ByPosition{}; });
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
  return {view, p.eps, p.groups, per_group, view.extent / per_group};
}

template <typename T>
Kernel BuildGroupNorm(KernelSetup& setup) {
  const auto& p = setup.params<GroupNormParams>();
  const Shape& data = setup.in(0).shape;
  const int64_t groups = p.groups;
  const AroundAxis view({data[0] * groups, data.size(1, data.rank()) / groups}, 1);
  const int64_t per_group = setup.in(1).shape[0] / groups;
  if (per_group == 1) {
    return Standardize<T>(view, p.eps, Dispersion::kDeviation,
                          [=] OPREG_HD(int64_t line) { return SameForLine{line % groups}; });
  }
  return Standardize<T>(view, p.eps, Dispersion::kDeviation, [=] OPREG_HD(int64_t line) {
    return ByRun{line % groups * per_group, view.extent / per_group};
  });
}

OpDef DefineNorm(Transaction& tx, std::string_view name, std::string description,
                 SourceLocation where = SourceLocation::Here()) {
  OpDef op(tx, name, std::move(description), where);
  op.inputs({"data", "gamma", "beta"}).types(AllFloats).inplace_inputs({0});
  return op;
}

}  // namespace

StandardizeJob JobOfLayerNorm(const NodeView& node) {
  const auto& p = node.params<LayerNormParams>();
  return {{node.in(0).shape, p.axis}, p.eps, 1, 0, 1};
}

void RegisterStandardize(Transaction& tx) {
  DefineNorm(tx, "InstanceNorm", "Standardises each channel of each sample.")
      .params<InstanceNormParams>()
      .outputs({"output", "mean", "var"})
      .visible_outputs(1)
      .shapes(InferInstanceNorm)
      .set(kLower, LowerInstanceNorm)
      .set(kJob, JobOfInstanceNorm)
      .real_kernel(BuildInstanceNorm<float>, BuildInstanceNorm<double>);

  DefineNorm(tx, "_opreg_instance_norm", "InstanceNorm without its hidden outputs.")
      .params<InstanceNormParams>()
      .shapes(InferInstanceNorm)
      .set(kChannelsLast, SwitchLayout<InstanceNormParams>)
      .set(kJob, JobOfInstanceNorm)
      .real_kernel(BuildInstanceNorm<float>, BuildInstanceNorm<double>);

  DefineNorm(tx, "LayerNorm", "Standardises along one axis.")
      .aliases({"_npx_layer_norm"})
      .params<LayerNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(NumVisible<LayerNormParams>)
      .shapes(InferLayerNorm)
      .set(kJob, JobOfLayerNorm)
      .real_kernel(BuildLayerNorm<float>, BuildLayerNorm<double>);

  DefineNorm(tx, "GroupNorm",
             "Standardises each group of channels of each sample. gamma and beta have one value "
             "per group, or one per channel.")
      .params<GroupNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(NumVisible<GroupNormParams>)
      .shapes(InferGroupNorm)
      .set(kJob, JobOfGroupNorm)
      .real_kernel(BuildGroupNorm<float>, BuildGroupNorm<double>);
}

}  // namespace opreg::ops
