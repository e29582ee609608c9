#include "ops/nn/lrn.h"

#include <algorithm>

#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct LrnParams : ImageLayout {
  void Declare(Fields& fields) {
    fields.Optional("alpha", alpha, "The weight of the mean square.");
    fields.Optional("beta", beta, "The exponent.");
    fields.Optional("knorm", knorm, "Added to the weighted mean square.");
    fields.Required("nsize", size, "How many channels the window spans. Odd.").AtLeast(1);
    DeclareLayout(fields);
  }
  void Check() const { Require(size % 2 == 1, "nsize must be odd, but is ", size); }

  float alpha = 1e-4F;
  float beta = LrnDesc::kUsualBeta;
  float knorm = 2;
  int64_t size = 1;
};

void InferLrn(ShapeInference& shapes) {
  shapes.UnifyAll();
  RequireRank(shapes, 0, 4, 4);
}

LrnDesc DescribeLrn(const NodeView& node) {
  const auto& p = node.params<LrnParams>();
  return {{node.in(0).shape, p.channel_axis()}, p.alpha, p.beta, p.knorm, p.size};
}

template <typename T>
Kernel BuildLrn(KernelSetup& setup) {
  const LrnDesc desc = DescribeLrn(setup);
  const AroundAxis view = desc.channels;
  const int64_t cost = view.inner * (std::min(desc.size, view.extent) + 20);
  return ForEach(view.outer * view.extent, cost,
                 [=] OPREG_HD(int64_t row, const T* x, T* y, T* base) {
                   const int64_t channel = row % view.extent;
                   for (int64_t at = row * view.inner; at < (row + 1) * view.inner; ++at) {
                     base[at] = desc.Base<T>(x, at, channel);
                     y[at] = x[at] / desc.Power(base[at]);
                   }
                 });
}

}  // namespace

void RegisterLrn(Transaction& tx) {
  OpDef(tx, "LRN",
        "Local response normalisation: x / (knorm + alpha / nsize * s) ^ beta, where s is the sum "
        "of squares over neighbouring channels.")
      .inputs({"data"})
      .params<LrnParams>()
      .outputs({"output", "tmp_norm"})
      .visible_outputs(1)
      .shapes(InferLrn)
      .types(AllFloats)
      .set(kChannelsLast, SwitchLayout<LrnParams>)
      .set(kFitsAnySize, true)
      .primitive(DescribeLrn)
      .real_kernel(BuildLrn<float>, BuildLrn<double>);
}

}  // namespace opreg::ops
