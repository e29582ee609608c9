#ifndef OPREG_OPS_DETECTION_BOX_NMS_H_
#define OPREG_OPS_DETECTION_BOX_NMS_H_

#include "base/elements.h"
#include "ops/detection/box.h"

namespace opreg::ops {

struct NmsParams {
  static constexpr const char* kKind = "box nms";

  void Declare(Fields& fields) {
    fields.Optional("overlap_thresh", most_overlap, "A box that overlaps by more is suppressed.");
    fields.Optional("valid_thresh", valid_score, "Only higher scores count.");
    fields.Optional("topk", topk, "How many of the best boxes take part; -1 for all.");
    fields.Optional("coord_start", box_column, "The first of the box's four columns.").AtLeast(0);
    fields.Optional("score_index", score_column, "The column of the score.").AtLeast(0);
    fields.Optional("id_index", id_column, "The column of the class; -1 if there is none.");
    fields.Optional("background_id", background, "A class to drop.");
    fields.Optional("force_suppress", across_classes, "Let any class suppress any other.");
    DeclareFormat(fields, "in_format", in_format, "How the input's boxes are written.");
    DeclareFormat(fields, "out_format", out_format, "How the output's boxes are written.");
  }
  void Check() const {
    const auto is_in_box = [&](int64_t at) { return at >= box_column && at < box_column + 4; };
    Require(!is_in_box(score_column) && !is_in_box(id_column) && id_column != score_column,
            "coord_start ", box_column, ", score_index ", score_column, " and id_index ", id_column,
            " must name different columns");
  }

  template <typename T>
  OPREG_HD bool Counts(const T* row) const {
    return row[score_column] > valid_score &&
           (id_column < 0 || ConvertElement<int64_t>(row[id_column]) != background);
  }
  // Only boxes of one kind suppress each other.
  template <typename T>
  OPREG_HD int64_t KindOf(const T* row) const {
    return id_column >= 0 && !across_classes ? ConvertElement<int64_t>(row[id_column]) : 0;
  }

  float most_overlap = 0.5F;
  float valid_score = 0;
  int64_t topk = -1;
  int64_t box_column = 2;
  int64_t score_column = 1;
  int64_t id_column = -1;
  int64_t background = -1;
  bool across_classes = false;
  BoxFormat in_format = BoxFormat::kCorner;
  BoxFormat out_format = BoxFormat::kCorner;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_BOX_NMS_H_
