// An operator may be defined in terms of others, instead of by a kernel.
#ifndef OPREG_GRAPH_EXPANSION_H_
#define OPREG_GRAPH_EXPANSION_H_

#include <functional>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

class Rewriter;

// Emits simpler nodes, and returns a value for each output. Unlike FLower it is no
// optimisation: it is asked for every node that no kernel accepts.
using FExpand = std::function<std::vector<ValueId>(Rewriter&, const Node&)>;
inline constexpr AttrKey<FExpand> kExpand{"FExpand"};

}  // namespace opreg

#endif  // OPREG_GRAPH_EXPANSION_H_
