// InstanceNorm, LayerNorm and GroupNorm: (x - mean) / sqrt(variance + eps) * gamma + beta, with
// statistics that come from the data itself.
#include <cmath>

#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/nn/row_bundle.h"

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
  int64_t num_visible() const { return output_mean_var ? 3 : 1; }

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

template <typename T>
OPREG_HD void Standardize(const StandardizeDesc& desc, const RowBundle& bundle, const T* x,
                          const T* gamma, const T* beta, T* y, T* mean_out, T* spread_out) {
  const int64_t extent = desc.around.extent;
  double sums[RowBundle::kMaxRows];
  T mean[RowBundle::kMaxRows];
  T factor[RowBundle::kMaxRows];
  int64_t first_coefficient[RowBundle::kMaxRows];
  bundle.Sum(sums, [&](int64_t at, int64_t /*row*/) { return x[at]; });
  for (int64_t row = 0; row < bundle.rows(); ++row) mean[row] = sums[row] / extent;
  bundle.Sum(sums,
             [&](int64_t at, int64_t row) { return (x[at] - mean[row]) * (x[at] - mean[row]); });
  for (int64_t row = 0; row < bundle.rows(); ++row) {
    const int64_t number = bundle.first_row() + row;
    const double variance = sums[row] / extent;
    const double deviation = std::sqrt(variance + desc.eps);
    factor[row] = 1 / deviation;
    first_coefficient[row] = number % desc.period * desc.row_step;
    if (mean_out == nullptr) continue;
    mean_out[number] = mean[row];
    spread_out[number] = desc.gives_variance ? variance : deviation;
  }
  const auto rescale = [&](const T* scales, const T* shifts, const auto& index_of) {
    bundle.Visit([&](int64_t at, int64_t row, int64_t k) {
      const int64_t i = index_of(row, k);
      y[at] = (x[at] - mean[row]) * factor[row] * scales[i] + shifts[i];
    });
  };
  // The last case is general. The others read their coefficients in order, and so vectorise.
  if (desc.run_length == extent) {
    T scales[RowBundle::kMaxRows];
    T shifts[RowBundle::kMaxRows];
    for (int64_t row = 0; row < bundle.rows(); ++row) {
      scales[row] = gamma[first_coefficient[row]];
      shifts[row] = beta[first_coefficient[row]];
    }
    rescale(scales, shifts, [](int64_t row, int64_t /*k*/) { return row; });
  } else if (desc.row_step == 0 && desc.run_length == 1) {
    rescale(gamma, beta, [](int64_t /*row*/, int64_t k) { return k; });
  } else {
    rescale(gamma, beta,
            [&](int64_t row, int64_t k) { return first_coefficient[row] + k / desc.run_length; });
  }
}

template <typename T>
Kernel BuildStandardize(const StandardizeDesc& desc) {
  return ForEach(RowBundle::Count(desc.around), RowBundle::Cost(desc.around),
                 [=] OPREG_HD(int64_t index, const T* x, const T* gamma, const T* beta, T* y,
                              T* mean, T* spread) {
                   Standardize(desc, RowBundle(desc.around, index), x, gamma, beta, y, mean,
                               spread);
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

StandardizeDesc DescribeInstanceNorm(const NodeView& node) {
  const auto& p = node.params<InstanceNormParams>();
  const Shape& data = node.in(0).shape;
  const int64_t channels = data[p.channel_axis()];
  const AroundAxis rows(p.layout == ImageLayout::kNhwc
                            ? Shape{data[0], data.size(1, 3), channels}
                            : Shape{data.size(0, 2), data.size(2, data.rank())},
                        1);
  return {.around = rows,
          .eps = p.eps,
          .period = channels,
          .row_step = 1,
          .run_length = rows.extent,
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

StandardizeDesc DescribeLayerNorm(const NodeView& node) {
  const auto& p = node.params<LayerNormParams>();
  return {.around = {node.in(0).shape, p.axis},
          .eps = p.eps,
          .period = 1,
          .row_step = 0,
          .run_length = 1};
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

StandardizeDesc DescribeGroupNorm(const NodeView& node) {
  const auto& p = node.params<GroupNormParams>();
  const Shape& data = node.in(0).shape;
  const AroundAxis view({data[0] * p.groups, data.size(1, data.rank()) / p.groups}, 1);
  const int64_t per_group = node.in(1).shape[0] / p.groups;
  return {.around = view,
          .eps = p.eps,
          .period = p.groups,
          .row_step = per_group,
          .run_length = view.extent / per_group};
}

OpDef DefineNorm(Transaction& tx, std::string_view name, std::string description,
                 StandardizeDesc (*desc)(const NodeView&),
                 SourceLocation where = SourceLocation::Here()) {
  return OpDef(tx, name, std::move(description), where)
      .inputs({"data", "gamma", "beta"})
      .types(AllFloats)
      .inplace_inputs({0})
      .primitive(desc)
      .real_kernel([desc](KernelSetup& setup) { return BuildStandardize<float>(desc(setup)); },
                   [desc](KernelSetup& setup) { return BuildStandardize<double>(desc(setup)); });
}

}  // namespace

void RegisterStandardize(Transaction& tx) {
  DefineNorm(tx, "InstanceNorm", "Standardises each channel of each sample.", DescribeInstanceNorm)
      .aliases({"_npx_instance_norm"})
      .params<InstanceNormParams>()
      .outputs({"output", "mean", "var"})
      .visible_outputs(1)
      .shapes(InferInstanceNorm)
      .set(kLower, LowerInstanceNorm);

  DefineNorm(tx, "_opreg_instance_norm", "InstanceNorm without its hidden outputs.",
             DescribeInstanceNorm)
      .params<InstanceNormParams>()
      .shapes(InferInstanceNorm)
      .set(kChannelsLast, SwitchLayout<InstanceNormParams>);

  DefineNorm(tx, "LayerNorm", "Standardises along one axis.", DescribeLayerNorm)
      .aliases({"_npx_layer_norm"})
      .params<LayerNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(CountOf<LayerNormParams>(&StatisticsParams::num_visible))
      .shapes(InferLayerNorm);

  DefineNorm(tx, "GroupNorm",
             "Standardises each group of channels of each sample. gamma and beta have one value "
             "per group, or one per channel.",
             DescribeGroupNorm)
      .aliases({"_npx_group_norm"})
      .params<GroupNormParams>()
      .outputs({"output", "mean", "std"})
      .visible_outputs(CountOf<GroupNormParams>(&StatisticsParams::num_visible))
      .shapes(InferGroupNorm);
}

}  // namespace opreg::ops
