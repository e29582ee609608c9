#include <cmath>

#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/nn/row_bundle.h"

namespace opreg::ops {
namespace {

struct L2Params : ImageLayout {
  enum Mode { kInstance, kChannel, kSpatial };

  void Declare(Fields& fields) {
    fields.Optional("eps", eps, "Added to the sum of squares.");
    fields.Optional("mode", mode, {"instance", "channel", "spatial"},
                    "What forms one vector: a sample, the channels at one place, or one channel.");
    DeclareLayout(fields);
  }

  // The axes [first, last) that one vector spans.
  std::pair<int, int> Span(int rank) const {
    if (mode == kInstance) return {1, rank};
    if (mode == kChannel) return {channel_axis(), channel_axis() + 1};
    return {height_axis(), layout == kNhwc ? 3 : rank};
  }

  float eps = 1e-10F;
  Mode mode = kInstance;
};

void InferL2(ShapeInference& shapes) {
  shapes.Unify(0, 0);
  const auto& p = shapes.params<L2Params>();
  if (p.layout == ImageLayout::kNhwc) RequireRank(shapes, 0, 4, 4);
  RequireRank(shapes, 0, p.mode == L2Params::kInstance ? 1 : p.mode == L2Params::kChannel ? 2 : 3);
  const Shape data = shapes.in(0);
  if (!data.has_rank() || shapes.num_outputs() == 1) return;
  const auto [first, last] = p.Span(data.rank());
  shapes.set_out(1, data.Slice(0, first).Append(data.Slice(last, data.rank())));
}

UnitLengthDesc DescribeL2(const NodeView& node) {
  const Shape& data = node.in(0).shape;
  const auto [first, last] = node.params<L2Params>().Span(data.rank());
  const Shape view = {data.size(0, first), data.size(first, last), data.size(last, data.rank())};
  return {{view, 1}, node.params<L2Params>().eps};
}

template <typename T>
Kernel BuildL2(KernelSetup& setup) {
  const AroundAxis view = DescribeL2(setup).around;
  const float eps = setup.params<L2Params>().eps;
  return ForEach(
      RowBundle::Count(view), RowBundle::Cost(view),
      [=] OPREG_HD(int64_t index, const T* x, T* y, T* norm_out) {
        const RowBundle bundle(view, index);
        double sums[RowBundle::kMaxRows];
        T norm[RowBundle::kMaxRows];
        bundle.Sum(sums, [&](int64_t at, int64_t /*row*/) { return x[at] * x[at]; });
        for (int64_t row = 0; row < bundle.rows(); ++row) {
          norm[row] = std::sqrt(sums[row] + eps);
          if (norm_out != nullptr) norm_out[bundle.first_row() + row] = norm[row];
        }
        bundle.Visit([&](int64_t at, int64_t row, int64_t /*k*/) { y[at] = x[at] / norm[row]; });
      });
}

// Without the norms, whose rank is not 4, the node can change its layout.
std::optional<ValueId> LowerL2(Rewriter& rewriter, const Node& node) {
  return rewriter.Emit("_opreg_l2_normalization", node.attrs->dict, node.inputs);
}

OpDef& AsL2(OpDef&& op) {
  return op.inputs({"data"})
      .params<L2Params>()
      .shapes(InferL2)
      .types(AllFloats)
      .inplace_inputs({0})
      .primitive(DescribeL2)
      .real_kernel(BuildL2<float>, BuildL2<double>);
}

}  // namespace

void RegisterL2Normalization(Transaction& tx) {
  AsL2(OpDef(tx, "L2Normalization", "Divides vectors by their length: x / sqrt(sum(x * x) + eps)."))
      .outputs({"output", "norm"})
      .visible_outputs(1)
      .set(kLower, LowerL2);

  AsL2(OpDef(tx, "_opreg_l2_normalization", "L2Normalization without its hidden output."))
      .set(kChannelsLast, SwitchLayout<L2Params>);
}

}  // namespace opreg::ops
