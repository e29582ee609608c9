// Adding and reordering the axes of a shape.
#ifndef OPREG_OPS_COMMON_AXES_H_
#define OPREG_OPS_COMMON_AXES_H_

#include <algorithm>
#include <vector>

#include "opreg/shape.h"

namespace opreg::ops {

// Puts axes of extent 1 in front until there are `rank`, as broadcasting does.
inline Shape WithRank(const Shape& shape, int rank) {
  return Shape::OfRank(std::max(rank - shape.rank(), 0), 1).Append(shape);
}

// Axis i of the result is axes[i] of `shape`. It serves strides too.
inline Shape Permuted(const Shape& shape, const std::vector<int64_t>& axes) {
  Shape result;
  for (const int64_t axis : axes) result.Append(shape[axis]);
  return result;
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_AXES_H_
