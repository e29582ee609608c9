#ifndef OPREG_OPS_DETECTION_MULTIBOX_H_
#define OPREG_OPS_DETECTION_MULTIBOX_H_

#include "ops/detection/box.h"

namespace opreg::ops {

// The last step of an SSD detector. Trivially copyable.
template <typename T>
struct MultiboxDesc {
  static constexpr const char* kKind = "multibox detection";
  static constexpr int64_t kColumns = 6;  // The class, the score and the box.

  // Writes the row of an anchor, given its best class, unless that is class 0 or scores too little.
  OPREG_HD bool Decode(const Scored<T>& best, const T* offsets, const T* prior, T* row) const {
    if (best.index == 0 || best.score < least_score) return false;
    const auto offset = [&](int k) { return offsets[k] * units[k]; };
    const auto box = Box<T>::Load(prior).Moved(offset(0), offset(1), offset(2), offset(3));
    row[0] = best.index - 1;
    row[1] = best.score;
    (clip ? box.Clipped(1, 1) : box).Store(row + 2);
    return true;
  }
  OPREG_HD int64_t KindOf(const T* row) const {
    return across_classes ? 0 : static_cast<int64_t>(row[0]);
  }

  int64_t images;
  int64_t classes;
  int64_t anchors;
  int64_t topk;
  T units[4];
  T least_score;
  T most_overlap;
  bool suppresses;
  bool across_classes;
  bool clip;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_MULTIBOX_H_
