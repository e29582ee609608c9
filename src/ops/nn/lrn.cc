#include <algorithm>
#include <cmath>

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
  float beta = 0.75F;
  float knorm = 2;
  int64_t size = 1;
};

void InferLrn(ShapeInference& shapes) {
  shapes.UnifyAll();
  RequireRank(shapes, 0, 4, 4);
}

// Nearly every model has the default exponent, for which two roots are much faster than pow.
template <typename T>
OPREG_HD T Power(T base, float exponent) {
  if (exponent != 0.75F) return std::pow(base, T{exponent});
  const T root = std::sqrt(base);
  return root * std::sqrt(root);
}

template <typename T>
Kernel BuildLrn(KernelSetup& setup) {
  const auto p = setup.params<LrnParams>();
  const AroundAxis view(setup.in(0).shape, p.channel_axis());
  const T weight = T{p.alpha} / p.size;
  const int64_t cost = view.inner * (std::min(p.size, view.extent) + 20);
  return ForEach(view.outer * view.extent, cost,
                 [=] OPREG_HD(int64_t row, const T* x, T* y, T* base) {
                   const int64_t channel = row % view.extent;
                   const int64_t below = std::min(p.size / 2, channel);
                   const int64_t above = std::min(p.size / 2, view.extent - 1 - channel);
                   for (int64_t at = row * view.inner; at < (row + 1) * view.inner; ++at) {
                     T sum = 0;
                     for (int64_t k = -below; k <= above; ++k) {
                       sum += x[at + k * view.inner] * x[at + k * view.inner];
                     }
                     base[at] = p.knorm + weight * sum;
                     y[at] = x[at] / Power(base[at], p.beta);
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
      .real_kernel(BuildLrn<float>, BuildLrn<double>);
}

}  // namespace opreg::ops
