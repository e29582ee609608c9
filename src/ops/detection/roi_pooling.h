#ifndef OPREG_OPS_DETECTION_ROI_POOLING_H_
#define OPREG_OPS_DETECTION_ROI_POOLING_H_

#include "ops/detection/regions.h"

namespace opreg::ops {

// The cells of one of the `bins` into which the cells from `first` to `last` are divided.
template <typename T>
OPREG_HD Span MaxBin(T first, T last, int64_t bin, int64_t bins, int64_t extent) {
  const T start = std::round(first);
  const T size = std::max<T>(std::round(last) - start + 1, 1) / bins;
  return CellsTouched(start + std::floor(bin * size), start + std::ceil((bin + 1) * size), extent);
}

// Trivially copyable.
struct RoiPoolDesc {
  static constexpr const char* kKind = "roi pool";
  Regions regions;
  float scale;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_ROI_POOLING_H_
