// Reading an image between its pixels.
#ifndef OPREG_OPS_IMAGE_INTERPOLATION_H_
#define OPREG_OPS_IMAGE_INTERPOLATION_H_

#include <cstdint>

#include "opreg/export.h"

namespace opreg::ops {

// The two pixels around a position along one axis. Whatever the position, NaN included, the
// indices are in range, provided that the axis is not empty.
template <typename T>
struct Neighbours {
  // Beyond the first and the last pixel, those go on.
  OPREG_HD static Neighbours Clamped(T position, int64_t extent) {
    if (!(position > 0)) return {0, 0, 1, 0};
    if (position >= extent - 1) return {extent - 1, extent - 1, 1, 0};
    const auto low = static_cast<int64_t>(position);
    const T share = position - low;
    return {low, low + 1, 1 - share, share};
  }

  // Beyond them the pixels are 0.
  OPREG_HD static Neighbours ZeroPadded(T position, int64_t extent) {
    if (!(position > -1 && position < extent)) return None();
    if (position < 0) return {0, 0, position + 1, 0};
    if (position > extent - 1) return {extent - 1, extent - 1, extent - position, 0};
    return Clamped(position, extent);
  }

  OPREG_HD static Neighbours None() { return {0, 0, 0, 0}; }
  OPREG_HD bool is_none() const { return low_weight == 0; }

  int64_t low;
  int64_t high;
  T low_weight;
  T high_weight;
};

// The four pixels around a point.
template <typename T>
class Bilinear {
 public:
  Bilinear() = default;
  OPREG_HD Bilinear(const Neighbours<T>& y, const Neighbours<T>& x, int64_t width,
                    int64_t pixel_stride = 1)
      : is_outside_(y.is_none() || x.is_none()),
        at_{(y.low * width + x.low) * pixel_stride, (y.low * width + x.high) * pixel_stride,
            (y.high * width + x.low) * pixel_stride, (y.high * width + x.high) * pixel_stride},
        weights_{y.low_weight * x.low_weight, y.low_weight * x.high_weight,
                 y.high_weight * x.low_weight, y.high_weight * x.high_weight} {}

  OPREG_HD bool is_outside() const { return is_outside_; }

  // The value in the channel whose first pixel is at `channel`.
  OPREG_HD T operator()(const T* channel) const { return is_outside_ ? 0 : Inside(channel); }
  template <typename Elements>
  OPREG_HD T Inside(Elements channel) const {
    return weights_[0] * channel[at_[0]] + weights_[1] * channel[at_[1]] +
           weights_[2] * channel[at_[2]] + weights_[3] * channel[at_[3]];
  }

 private:
  bool is_outside_;
  int64_t at_[4];
  T weights_[4];
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_IMAGE_INTERPOLATION_H_
