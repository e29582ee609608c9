#ifndef OPREG_OPS_INDEX_TAKE_H_
#define OPREG_OPS_INDEX_TAKE_H_

#include "base/elements.h"
#include "ops/common/for_each.h"

namespace opreg::ops {

// Reads a tensor of indices of any dtype as positions in [0, extent).
struct Positions {
  enum Mode { kClip, kWrap, kRaise };

  OPREG_HD int64_t operator()(const void* indices, int64_t i) const {
    return Of(LoadElement<int64_t>(indices, dtype, i));
  }
  OPREG_HD int64_t Of(int64_t index) const {
    if (index >= 0 && index < extent) return index;
    if (mode == kWrap) return (index % extent + extent) % extent;
    return index < 0 ? 0 : extent - 1;
  }
  DType dtype;
  int64_t extent;
  Mode mode;
};

// Of the two inputs, number `table` holds the elements and the other the indices.
struct LookupDesc {
  static constexpr const char* kKind = "lookup";
  int table;
  AroundAxis around;
  Positions positions;
};

// Takes one element from each row of input 0.
struct PickDesc {
  static constexpr const char* kKind = "pick";
  OPREG_HD int64_t Source(const void* indices, int64_t row) const {
    return around.RowStart(row) + positions(indices, row) * around.inner;
  }
  AroundAxis around;
  Positions positions;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_INDEX_TAKE_H_
