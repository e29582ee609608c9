#ifndef OPREG_OPS_NN_TAP_WINDOWS_H_
#define OPREG_OPS_NN_TAP_WINDOWS_H_

#include <algorithm>

#include "base/integers.h"
#include "ops/nn/window.h"

namespace opreg::ops {

// The positions of a window at which one of its taps falls on some `pixels` of the input.
inline Span WindowsOfTap(const Slide& slide, int64_t tap, Span pixels) {
  const auto first_from = [&](int64_t pixel) {
    const int64_t distance = std::max<int64_t>(pixel + slide.pad - tap * slide.dilate, 0);
    return std::min(CeilDiv(distance, slide.stride), slide.out);
  };
  return {first_from(pixels.begin), first_from(pixels.end)};
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_TAP_WINDOWS_H_
