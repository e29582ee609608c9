#ifndef OPREG_OPS_DETECTION_BOXES_H_
#define OPREG_OPS_DETECTION_BOXES_H_

#include "ops/detection/box.h"

namespace opreg::ops {

struct DecodeParams {
  static constexpr const char* kKind = "box decode";

  void Declare(Fields& fields) {
    fields.Optional("std0", x_unit, "The unit of the offset in x.");
    fields.Optional("std1", y_unit, "The unit of the offset in y.");
    fields.Optional("std2", width_unit, "The unit of the logarithm of the width's ratio.");
    fields.Optional("std3", height_unit, "The unit of the logarithm of the height's ratio.");
    fields.Optional("clip", most_growth, "If positive, the most that those logarithms may be.");
    DeclareFormat(fields, "format", format, "How the anchors are written.");
  }

  template <typename T>
  OPREG_HD Box<T> Decode(const T* anchor, const T* offsets) const {
    const T most = most_growth > 0 ? most_growth : INFINITY;
    return Box<T>::Load(anchor, format)
        .Moved(offsets[0] * x_unit, offsets[1] * y_unit, std::min(offsets[2] * width_unit, most),
               std::min(offsets[3] * height_unit, most));
  }

  float x_unit = 1;
  float y_unit = 1;
  float width_unit = 1;
  float height_unit = 1;
  float most_growth = -1;
  BoxFormat format = BoxFormat::kCenter;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_BOXES_H_
