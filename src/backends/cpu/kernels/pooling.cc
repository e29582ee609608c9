// Max, average and sum pooling of channels-last images.
#include "ops/nn/pooling.h"

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/pipeline.h"

namespace opreg::cpu {
namespace {

using ops::PoolingParams;

bool SuitsPoolingRows(const NodeView& node, const ops::PoolDesc& desc) {
  return desc.type != PoolingParams::kLp && !desc.is_v1 && desc.is_channels_last &&
         node.in(0).shape.rank() <= 4;
}

// What the sums at each position along one axis are multiplied by.
std::vector<float> Factors(const ops::PoolGeometry& pool, const ops::Slide& slide, bool average) {
  std::vector<float> factors(slide.out, 1);
  for (int64_t at = 0; average && at < slide.out; ++at) {
    factors[at] = 1 / static_cast<float>(std::max<int64_t>(pool.Divisor(slide, at), 1));
  }
  return factors;
}

}  // namespace

RowKernel BuildPoolingRows(KernelSetup& setup) {
  const ops::PoolDesc desc = DescriptorOf<ops::PoolDesc>(setup).value();
  const ops::PoolGeometry pool = desc.pool;
  const PoolingParams::Type type = desc.type;
  const ops::Window& w = pool.window;
  const int64_t cost = std::min(w.height.kernel, w.height.in) *
                       std::min(w.width.kernel, w.width.in) * pool.input.channels / 8;
  return {w.height, std::min(cost, kMaxExtent) * w.width.out,
          [=, simd = &ChooseWindowRoutines(),
           down = Factors(pool, w.height, type == PoolingParams::kAvg),
           along = Factors(pool, w.width, type == PoolingParams::kAvg)](const KernelCall& /*call*/,
                                                                        const RowCall& at) {
            const WindowRow windows = LocateWindowRow(w, pool.input.channels, at);
            if (type == PoolingParams::kMax) {
              simd->max(windows);
            } else {
              simd->sum(windows, down[at.row % w.height.out], along.data() + at.columns.begin);
            }
          }};
}

void AddPoolingKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::PoolDesc>(tx, {.name = "simd",
                                         .types = kAllFloat32,
                                         .build = ByRows<BuildPoolingRows, ops::PoolDesc>,
                                         .accepts = SuitsPoolingRows});
}

}  // namespace opreg::cpu
