// Rules for kFlops that several operators share. They need only shapes, so they hold for any layout
// or number of groups.
#ifndef OPREG_OPS_COMMON_FLOPS_H_
#define OPREG_OPS_COMMON_FLOPS_H_

#include <algorithm>

#include "opreg/op_traits.h"

namespace opreg::ops {

inline double CountElements(const Value& value) { return static_cast<double>(value.shape.size()); }

// Each element of `each` is multiplied with one row of `weight`.
inline double FlopsByWeightRows(const Value& each, const Value& weight) {
  return 2 * CountElements(each) * CountElements(weight) /
         static_cast<double>(std::max<int64_t>(weight.shape[0], 1));
}

// Of a convolution or a dense layer, whose weight is that input.
template <int kWeight = 1>
double FlopsOfLayer(const NodeView& node) {
  return FlopsByWeightRows(node.out(), node.in(kWeight));
}

// At least one for each element that is read.
inline double FlopsOfReading(const NodeView& node) {
  return std::max(CountElements(node.in(0)), CountElements(node.out()));
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_FLOPS_H_
