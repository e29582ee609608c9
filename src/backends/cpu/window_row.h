#ifndef OPREG_BACKENDS_CPU_WINDOW_ROW_H_
#define OPREG_BACKENDS_CPU_WINDOW_ROW_H_

#include "backends/cpu/simd/routines.h"
#include "opreg/kernel.h"

namespace opreg::cpu {

// Row `row` of output 0, counted through the whole batch, and its part of input 0. Both are
// channels-last images with the same channels.
inline WindowRow LocateRow(const KernelCall& call, const ops::Window& window, int64_t channels,
                           int64_t row) {
  const ops::Slide& down = window.height;
  const int64_t y = row % down.out;
  const ops::Span taps = down.Taps(y);
  const int64_t first = taps.size() == 0 ? 0 : down.Start(y) + taps.begin * down.dilate;
  const int64_t row_size = window.width.in * channels;
  return {.along = window.width,
          .channels = channels,
          .input = call.in<float>(0) + (row / down.out * down.in + first) * row_size,
          .rows = taps.size(),
          .row_stride = taps.size() > 1 ? down.dilate * row_size : 0,
          .output = call.out<float>() + row * window.width.out * channels};
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_WINDOW_ROW_H_
