#ifndef OPREG_OPS_DETECTION_PROPOSAL_H_
#define OPREG_OPS_DETECTION_PROPOSAL_H_

#include <vector>

#include "base/elements.h"
#include "ops/detection/box.h"

namespace opreg::ops {

// The boxes that a region proposal network sees in one image. Coordinates are pixels, and a box
// includes both its ends. Trivially copyable.
struct ProposalGrid {
  template <typename T>
  struct Proposal {
    Box<T> box;
    T score;
  };

  OPREG_HD int64_t cells() const { return rows * columns; }
  OPREG_HD int64_t count() const { return cells() * anchors; }

  // That of one anchor in one cell. `first` is the anchor in the first cell. `info` is the image's
  // height, width and zoom, and `score` and `offsets` point into planes of cells.
  template <typename T>
  OPREG_HD Proposal<T> At(const Box<T>& first, int64_t cell, const T* info, const T* score,
                          const T* offsets) const {
    const int64_t row = cell / columns;
    const int64_t column = cell % columns;
    const T x = column * stride;
    const T y = row * stride;
    const Box<T> box =
        Moved<T>({first.left + x, first.top + y, first.right + x, first.bottom + y}, offsets + cell)
            .Clipped(info[1] - 1, info[0] - 1);
    const T least = least_side * info[2];
    if (box.width() + 1 < least || box.height() + 1 < least) {
      const T margin = least / 2;
      return {{box.left - margin, box.top - margin, box.right + margin, box.bottom + margin}, -1};
    }
    const bool is_in_image = row < ConvertElement<int64_t>(info[0] / stride) &&
                             column < ConvertElement<int64_t>(info[1] / stride);
    return {box, is_in_image ? score[cell] : -1};
  }

  template <typename T>
  OPREG_HD Box<T> Moved(const Box<T>& anchor, const T* offsets) const {
    const auto d = [&](int k) { return offsets[k * cells()]; };
    if (moves_corners) {
      return {anchor.left + d(0), anchor.top + d(1), anchor.right + d(2), anchor.bottom + d(3)};
    }
    const T width = anchor.width() + 1;
    const T height = anchor.height() + 1;
    return Box<T>::Around(d(0) * width + anchor.x(), d(1) * height + anchor.y(),
                          std::exp(d(2)) * width - 1, std::exp(d(3)) * height - 1);
  }

  int64_t rows;
  int64_t columns;
  int64_t anchors;
  int64_t stride;
  int64_t least_side;
  bool moves_corners;
};

template <typename T>
struct ProposalDesc {
  static constexpr const char* kKind = "proposal";
  ProposalGrid grid;
  std::vector<Box<T>> anchors;  // Of the first cell.
  int64_t candidates;           // All, unless it is positive.
  int64_t proposals;
  float most_overlap;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_PROPOSAL_H_
