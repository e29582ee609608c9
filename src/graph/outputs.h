// The outputs of a graph, and the names by which callers know the values inside it.
#ifndef OPREG_GRAPH_OUTPUTS_H_
#define OPREG_GRAPH_OUTPUTS_H_

#include "opreg/graph.h"
#include "opreg/op_attrs.h"

namespace opreg {

std::vector<Value> OutputsOf(const Graph& graph);  // Their shapes and dtypes.

// "NODE_SUFFIX" for each output of the node, hidden ones included.
Names FullOutputNames(const Snapshot& registry, const Node& node);

// The full name of each of the graph's outputs, or that of the variable that it is.
Names NameOutputs(const Graph& graph, const Snapshot& registry);

// Makes the named values the graph's outputs and drops what they do not depend on. A key is, in
// order of preference, a node whose output is called "output", the full name of an output, or any
// node, for its first output. Among equals the first in the graph wins.
void SelectOutputs(Graph& graph, const Names& keys, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_GRAPH_OUTPUTS_H_
