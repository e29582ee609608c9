#ifndef OPREG_OPS_NN_STANDARDIZE_H_
#define OPREG_OPS_NN_STANDARDIZE_H_

#include "ops/common/descriptors.h"

namespace opreg::ops {

StandardizeDesc DescribeLayerNorm(const NodeView& node);

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_STANDARDIZE_H_
