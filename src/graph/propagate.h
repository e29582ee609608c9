#ifndef OPREG_GRAPH_PROPAGATE_H_
#define OPREG_GRAPH_PROPAGATE_H_

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

enum class OnConflict { kThrow, kSkipNode };

// Runs the operators' rules for T, which is Shape or DType, until they learn nothing more. Values
// may remain unknown. A node is revisited only when a value next to it has changed.
template <typename T>
void Propagate(Graph& graph, const Snapshot& registry, OnConflict on_conflict = OnConflict::kThrow);

}  // namespace opreg

#endif  // OPREG_GRAPH_PROPAGATE_H_
