// Kernels that make a channels-last image one row of pixels at a time, from a few rows of
// another. They can run alone, or as the stages of a pipeline. Rows are counted through the whole
// batch.
#ifndef OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_
#define OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_

#include <functional>

#include "backends/cpu/simd/routines.h"
#include "opreg/kernel.h"

namespace opreg::cpu {

// The memory for one row.
struct RowCall {
  template <typename T>
  const T* InputRow(int64_t index, int64_t size) const {
    return static_cast<const T*>(input) + index % input_rows * size;
  }

  const void* input;  // A whole image, or a ring of its latest rows.
  int64_t input_rows;
  int64_t row;
  void* output;
  std::byte* scratch;
  // The pixels to make, from `output` on. Only a kernel that runs alone gets less than the row.
  ops::Span columns = {0, INT64_MAX};
};

// It takes its inputs other than the image from the call. Immutable and thread-safe.
struct RowKernel {
  ops::Slide down;
  int64_t cost;  // Of a row; see KernelCall::ParallelFor.
  std::function<void(const KernelCall&, const RowCall&)> compute;
  Kernel prepare = nullptr;   // To be run first, if there is one.
  int64_t scratch_bytes = 0;  // For each thread, in either.
  bool reads_bytes = false;   // Otherwise an 8-bit image is given to it as floats.
};

RowKernel BuildByteMaxRows(KernelSetup& setup);
RowKernel BuildConvolutionRows(KernelSetup& setup);
RowKernel BuildDepthwiseRows(KernelSetup& setup);
RowKernel BuildPoolingRows(KernelSetup& setup);
RowKernel BuildQuantizeRows(KernelSetup& setup);
RowKernel BuildQuantizedConvolutionRows(KernelSetup& setup);
RowKernel BuildQuantizedDepthwiseRows(KernelSetup& setup);

// For an operator that treats each channel by itself.
inline WindowRow LocateWindowRow(const ops::Window& window, int64_t channels, const RowCall& at) {
  const ops::Slide& down = window.height;
  const int64_t y = at.row % down.out;
  const ops::Span taps = down.Taps(y);
  const int64_t first = taps.size() == 0 ? 0 : down.Start(y) + taps.begin * down.dilate;
  const int64_t size = window.width.in * channels;
  ops::Slide along = window.width;
  along.pad -= at.columns.begin * along.stride;
  along.out = std::min(along.out, at.columns.end) - at.columns.begin;
  return {.along = along,
          .channels = channels,
          .input = at.input,
          .wrap = at.input_rows * size,
          .first = (at.row / down.out * down.in + first) % at.input_rows * size,
          .rows = taps.size(),
          .row_stride = taps.size() > 1 ? down.dilate * size : 0,
          .output = static_cast<float*>(at.output)};
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_ROW_KERNEL_H_
