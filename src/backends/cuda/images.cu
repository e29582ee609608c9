// Pooling and its kin, in which a thread gathers the inputs of one output element.
#include "backends/cuda/kernels.h"
#include "backends/cuda/launch.cuh"
#include "backends/cuda/lines.h"
#include "backends/cuda/walk.h"
#include "ops/image/bilinear_resize.h"
#include "ops/nn/lrn.h"
#include "ops/nn/pooling.h"

namespace opreg::cuda {
namespace {

bool CoversAll(const ops::Slide& slide) { return slide.kernel == slide.in && slide.pad == 0; }

Kernel BuildPool(KernelSetup& setup, const ops::PoolJob& job) {
  const ops::Window& window = job.pool.window;
  if (job.type == ops::PoolingParams::kAvg && CoversAll(window.depth) && CoversAll(window.height) &&
      CoversAll(window.width)) {
    // A mean over whole images has few outputs, so it is better done by teams.
    const int rank = setup.in(0).shape.rank();
    std::vector<bool> reduced(rank);
    for (int axis = 0; axis < rank; ++axis) {
      reduced[axis] = setup.in(0).shape[axis] != setup.out().shape[axis];
    }
    return BuildReduce(setup, {reduced, ops::ReduceJob::kSum, true});
  }
  return ForEachElement(setup, [job] OPREG_DEVICE(uint32_t i, const Operands& t) {
    t.out[0].Set(i, job.At<float>(t.in[0], i));
  });
}

Kernel BuildLrn(KernelSetup& setup, const ops::LrnJob& job) {
  const Divisor inner(job.channels.inner);
  const Divisor channels(job.channels.extent);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const auto base = job.Base<float>(t.in[0], i, channels.Remainder(inner.Quotient(i)));
    t.out[0].Set(i, t.in[0][i] / job.Power(base));
    t.out[1].Set(i, base);
  });
}

Kernel BuildResize(KernelSetup& setup, const ops::ResizeJob& job) {
  const Divisor depth(job.out.depth);
  const Divisor width(job.out.width);
  const Divisor height(job.out.height);
  return ForEachElement(setup, [=] OPREG_DEVICE(uint32_t i, const Operands& t) {
    const uint32_t pixel = depth.Quotient(i);
    const uint32_t row = width.Quotient(pixel);
    const ops::Bilinear<float> sample(job.rows(height.Remainder(row)),
                                      job.columns(width.Remainder(pixel)), job.in.width,
                                      job.in.depth);
    const int64_t channel = job.in.At(height.Quotient(row), 0) + depth.Remainder(i);
    t.out[0].Set(i, sample.Inside(t.in[0] + channel));
  });
}

}  // namespace

JobKernels ImageKernels() {
  return {KernelFor<BuildPool, AllReals>(), KernelFor<BuildLrn, AllReals>(),
          KernelFor<BuildResize, RealData>()};
}

}  // namespace opreg::cuda
