// A _CachedOp node only groups others, for MXNet's executor. Once inlined they can be fused,
// have shapes that depend on the data, and need only the inputs that they read.
#ifndef OPREG_FORMAT_INLINING_H_
#define OPREG_FORMAT_INLINING_H_

#include "opreg/graph.h"

namespace opreg {

bool IsCachedOp(const NodeAttrs& attrs);

// Replaces each such node with those of its subgraph, which must have none itself. They get its
// name in front of theirs, so that the outputs are named as in MXNet. Throws Error.
void InlineCachedOps(Graph& graph);

}  // namespace opreg

#endif  // OPREG_FORMAT_INLINING_H_
