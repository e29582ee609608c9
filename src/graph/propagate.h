#ifndef OPREG_GRAPH_PROPAGATE_H_
#define OPREG_GRAPH_PROPAGATE_H_

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

enum class OnConflict { kThrow, kSkipNode };

// Runs the operators' rules for T, which is Shape or DType, until they learn nothing more. Values
// may remain unknown. A node is revisited only when a value next to it has changed. Nodes
// without an operator are passed over.
template <typename T>
void Propagate(Graph& graph, const Snapshot& registry, OnConflict on_conflict = OnConflict::kThrow);

// Propagates shapes. Throws Error, naming them, if those of some variables remain unknown.
void CompleteVariableShapes(Graph& graph, const Snapshot& registry);

// Variables without a dtype get the one that their users imply, or else float32.
void CompleteVariableTypes(Graph& graph, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_GRAPH_PROPAGATE_H_
