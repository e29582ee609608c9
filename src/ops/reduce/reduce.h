#ifndef OPREG_OPS_REDUCE_REDUCE_H_
#define OPREG_OPS_REDUCE_REDUCE_H_

#include <vector>

#include "opreg/graph.h"

namespace opreg::ops {

// For each axis of the input of sum, mean or their kin outside NumPy mode, whether it is reduced.
std::vector<bool> AxesOfReduce(const NodeView& node);

}  // namespace opreg::ops

#endif  // OPREG_OPS_REDUCE_REDUCE_H_
