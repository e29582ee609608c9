#ifndef OPREG_OPS_IMAGE_BILINEAR_RESIZE_H_
#define OPREG_OPS_IMAGE_BILINEAR_RESIZE_H_

#include "ops/common/image_layout.h"
#include "ops/image/interpolation.h"

namespace opreg::ops {

// Maps the positions along one axis of the output to the input.
template <typename T>
class AxisMap {
 public:
  AxisMap(int64_t in, int64_t out, bool align_corners) : in_(in), half_(align_corners ? 0 : 0.5) {
    if (out > 1) step_ = align_corners ? static_cast<T>(in - 1) / (out - 1) : T(in) / out;
  }

  OPREG_HD Neighbours<T> operator()(int64_t position) const {
    return Neighbours<T>::Clamped(step_ * (position + half_) - half_, in_);
  }

 private:
  int64_t in_;
  T half_;
  T step_ = 0;
};

struct ResizeDesc {
  static constexpr const char* kKind = "resize";
  Planes in;
  Planes out;
  AxisMap<float> rows;
  AxisMap<float> columns;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_IMAGE_BILINEAR_RESIZE_H_
