#ifndef OPREG_OPS_SHAPE_PAD_H_
#define OPREG_OPS_SHAPE_PAD_H_

#include "opreg/params.h"

namespace opreg::ops {

struct PadParams {
  static constexpr const char* kKind = "pad";
  enum Mode { kConstant, kEdge, kReflect, kSymmetric, kMaximum, kMinimum };
  void Declare(Fields& fields) {
    fields.Required("mode", mode, {"constant", "edge", "reflect"},
                    "What the new cells hold. reflect mirrors without repeating the edge.");
    fields.Required("pad_width", width, "For each axis: the cells to add before and after it.")
        .AtLeast(0);
    fields.Optional("constant_value", value, "For mode constant.");
  }
  int64_t before(int64_t axis) const { return width[2 * axis]; }
  int64_t after(int64_t axis) const { return width[2 * axis + 1]; }

  Mode mode = kConstant;
  Ints width;
  double value = 0;
  bool may_mirror_again = false;  // Whether the padding may be wider than what it reflects.
};

inline constexpr int64_t kOutside = -1;

// The position whose element goes to `at`, which may lie outside [0, extent).
OPREG_HD inline int64_t PaddedFrom(PadParams::Mode mode, int64_t at, int64_t extent) {
  if (at >= 0 && at < extent) return at;
  if (mode == PadParams::kConstant) return kOutside;
  const bool repeats_edge = mode == PadParams::kSymmetric;
  if (extent == 1 || !(repeats_edge || mode == PadParams::kReflect)) return at < 0 ? 0 : extent - 1;
  const int64_t period = repeats_edge ? 2 * extent : 2 * (extent - 1);
  const int64_t phase = (at % period + period) % period;
  return phase < extent ? phase : period - phase - (repeats_edge ? 1 : 0);
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_SHAPE_PAD_H_
