// Replaces float layers with MXNet's quantised nodes.
#ifndef OPREG_QUANTIZE_REWRITE_H_
#define OPREG_QUANTIZE_REWRITE_H_

#include "quantize/scheme.h"

namespace opreg::quantize {

// The values of the network keep their numbers, their meaning and the names of their nodes, so any
// that no layer has swallowed may be one of the `outputs`.
Graph Rewrite(const Network& network, const Calibration& calibration, const Scheme& scheme,
              std::vector<ValueId> outputs);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_REWRITE_H_
