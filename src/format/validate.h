#ifndef OPREG_FORMAT_VALIDATE_H_
#define OPREG_FORMAT_VALIDATE_H_

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// A graph that a caller built, as the symbol reader would have left it: with parsed attributes,
// with each node's hidden outputs, and with nothing known but what its variables and constants
// declare. Throws Error for anything that the passes could not rely on.
Graph Validate(const Graph& graph, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_FORMAT_VALIDATE_H_
