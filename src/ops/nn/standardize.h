#ifndef OPREG_OPS_NN_STANDARDIZE_H_
#define OPREG_OPS_NN_STANDARDIZE_H_

#include "ops/common/jobs.h"

namespace opreg::ops {

StandardizeJob JobOfLayerNorm(const NodeView& node);

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_STANDARDIZE_H_
