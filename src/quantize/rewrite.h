// Replaces float layers with MXNet's quantised nodes.
#ifndef OPREG_QUANTIZE_REWRITE_H_
#define OPREG_QUANTIZE_REWRITE_H_

#include <map>
#include <span>

#include "opreg/registry.h"
#include "quantize/histogram.h"
#include "quantize/layers.h"

namespace opreg::quantize {

using Ranges = std::map<ValueId, Range>;

// The values whose ranges Rewrite needs for this layer.
std::vector<ValueId> CalibratedValues(const Layer& layer);

// `graph` with those layers in int8. Values stay 8-bit between them, and through max pooling and
// concatenation. The outputs stay real, and keep their names.
Graph Rewrite(const Graph& graph, std::span<const Layer> layers, const Ranges& ranges,
              const Snapshot& registry);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_REWRITE_H_
