// Pooling and its kin, in which a thread gathers the inputs of one output element.
#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/offset_calculator.h"
#include "backends/cuda/reduction.h"
#include "ops/image/bilinear_resize.h"
#include "ops/nn/lrn.h"
#include "ops/nn/pooling.h"

namespace opreg::cuda {
namespace {

bool CoversAll(const ops::Slide& slide) { return slide.kernel == slide.in && slide.pad == 0; }

Kernel BuildPool(KernelSetup& setup, const ops::PoolDesc& desc) {
  const ops::Window& window = desc.pool.window;
  if (desc.type == ops::PoolingParams::kAvg && CoversAll(window.depth) &&
      CoversAll(window.height) && CoversAll(window.width)) {
    // A mean over whole images has few outputs, so it is better done by thread groups.
    const int rank = setup.in(0).shape.rank();
    std::vector<bool> reduced(rank);
    for (int axis = 0; axis < rank; ++axis) {
      reduced[axis] = setup.in(0).shape[axis] != setup.out().shape[axis];
    }
    return BuildReduce(setup, {reduced, ReduceDesc::kSum, true});
  }
  return ForEachElement(setup, [desc] OPREG_DEVICE(uint32_t i, const Operands& t) {
    t.out[0].Set(i, desc.At<float>(t.in[0], i));
  });
}

Kernel BuildLrn(KernelSetup& setup, const ops::LrnDesc& desc) {
  const Divisor inner(desc.channels.inner);
  const Divisor channels(desc.channels.extent);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const auto base = desc.Base<float>(t.in[0], i, channels.Remainder(inner.Quotient(i)));
    t.out[0].Set(i, t.in[0][i] / desc.Power(base));
    t.out[1].Set(i, base);
  });
}

Kernel BuildResize(KernelSetup& setup, const ops::ResizeDesc& desc) {
  const Divisor depth(desc.out.depth);
  const Divisor width(desc.out.width);
  const Divisor height(desc.out.height);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const uint32_t pixel = depth.Quotient(i);
    const uint32_t row = width.Quotient(pixel);
    const ops::Bilinear<float> sample(desc.rows(height.Remainder(row)),
                                      desc.columns(width.Remainder(pixel)), desc.in.width,
                                      desc.in.depth);
    const int64_t channel = desc.in.At(height.Quotient(row), 0) + depth.Remainder(i);
    t.out[0].Set(i, sample.Inside(t.in[0] + channel));
  });
}

}  // namespace

void AddImageKernels(Transaction& tx) {
  AddKernel(tx, BuildPool, kAllReals);
  AddKernel(tx, BuildLrn, kAllReals);
  AddKernel(tx, BuildResize, kRealData);
}

}  // namespace opreg::cuda
