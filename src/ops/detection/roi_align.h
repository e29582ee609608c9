#ifndef OPREG_OPS_DETECTION_ROI_ALIGN_H_
#define OPREG_OPS_DETECTION_ROI_ALIGN_H_

#include "ops/detection/regions.h"
#include "ops/image/interpolation.h"

namespace opreg::ops {

// Samples that are over a cell outside count as 0.
template <typename T>
OPREG_HD Neighbours<T> Around(T position, int64_t extent) {
  const bool is_near = position >= -1 && position <= extent;
  return is_near ? Neighbours<T>::Clamped(position, extent) : Neighbours<T>::None();
}

// Trivially copyable.
struct RoiAlignDesc {
  static constexpr const char* kKind = "roi align";
  Regions regions;
  float scale;
  int64_t samples;  // Along each side of a bin. One per cell, unless it is positive.
  bool is_sensitive;
  bool is_aligned;
};

// The samples of one of the `bins` between a region's `first` and `last` coordinate, on an axis of
// `extent` cells. Immutable and thread-safe.
template <typename T>
class BinSamples {
 public:
  OPREG_HD BinSamples(const RoiAlignDesc& desc, T first, T last, int64_t bin, int64_t bins,
                      int64_t extent)
      : extent_(extent), most_(std::max(desc.samples, 2 * extent + 4)) {
    const T margin = desc.is_aligned ? 0.5 : 0;
    const T start = first * desc.scale - margin;
    const T length = last * desc.scale - margin - start;
    length_ = (desc.is_aligned ? length : std::max<T>(length, 1)) / bins;
    start_ = start + bin * length_;
    count_ = desc.samples > 0 ? desc.samples : std::ceil(length_);
    // However large a bin is, samples that it chose itself are over half a cell apart, so only a
    // few are near the feature map.
    const bool skips = desc.samples <= 0 && start_ < -1 && length_ > 0;
    skipped_ = skips ? std::floor((-1 - start_) / length_ * count_) : 0;
  }

  // Calls visit(cell, weight) for the two cells around each sample that is near the feature map.
  template <typename Visitor>
  OPREG_HD void ForEachTap(const Visitor& visit) const {
    for (int64_t i = 0; i < most_ && skipped_ + i < count_; ++i) {
      const auto near = Around(start_ + (skipped_ + i + T{0.5}) * length_ / count_, extent_);
      if (near.is_none()) continue;
      visit(near.low, near.low_weight / count_);
      visit(near.high, near.high_weight / count_);
    }
  }

 private:
  int64_t extent_;
  int64_t most_;
  T start_;
  T length_;
  T count_;
  T skipped_;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_ROI_ALIGN_H_
