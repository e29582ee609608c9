// Kernels that make a channels-last image one row of pixels at a time, from a few rows of
// another. They can run alone, or as the stages of a pipeline. Rows are counted through the whole
// batch.
#ifndef OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_
#define OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_

#include <functional>

#include "backends/cpu/simd/routines.h"
#include "opreg/kernel.h"

namespace opreg::cpu {

// A whole image, or a ring of its latest rows: row i is in place i % count.
struct ImageRows {
  const float* data;
  int64_t count;
};

// It takes its inputs other than the image from the call, and has no scratch for each thread.
// Immutable and thread-safe.
struct RowKernel {
  ops::Slide down;
  int64_t cost;  // Of a row; see KernelCall::ParallelFor.
  std::function<void(const KernelCall&, ImageRows input, int64_t row, float* output)> compute;
  Kernel prepare = nullptr;  // To be run first, if there is one.
};

RowKernel BuildConvolutionRows(KernelSetup& setup);
RowKernel BuildDepthwiseRows(KernelSetup& setup);
RowKernel BuildPoolingRows(KernelSetup& setup);

// The kernel of a node that runs alone, and has nothing to prepare.
template <RowKernel (*kBuild)(KernelSetup&), typename Desc>
Kernel ByRows(KernelSetup& setup, const Desc& /*desc*/) {
  const RowKernel kernel = kBuild(setup);
  const int64_t batch = setup.out().shape[0];
  const int64_t size = setup.out().shape.size() / (batch * kernel.down.out);
  return [=](const KernelCall& call) {
    call.ParallelFor(batch * kernel.down.out, kernel.cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        kernel.compute(call, {call.in<float>(0), std::max<int64_t>(batch * kernel.down.in, 1)}, row,
                       call.out<float>() + row * size);
      }
    });
  };
}

// For an operator that treats each channel by itself.
inline WindowRow LocateWindowRow(const ops::Window& window, int64_t channels, ImageRows input,
                                 int64_t row, float* output) {
  const ops::Slide& down = window.height;
  const int64_t y = row % down.out;
  const ops::Span taps = down.Taps(y);
  const int64_t first = taps.size() == 0 ? 0 : down.Start(y) + taps.begin * down.dilate;
  const int64_t size = window.width.in * channels;
  return {.along = window.width,
          .channels = channels,
          .input = input.data,
          .wrap = input.count * size,
          .first = (row / down.out * down.in + first) % input.count * size,
          .rows = taps.size(),
          .row_stride = taps.size() > 1 ? down.dilate * size : 0,
          .output = output};
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_
