#ifndef OPREG_GRAPH_ROLES_H_
#define OPREG_GRAPH_ROLES_H_

#include <vector>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// What the values of a graph are used for, by ValueId.
struct Roles {
  std::vector<bool> is_auxiliary;
  std::vector<bool> is_read;  // Its elements matter to an output. Those of a label do not.
};

Roles FindRoles(const Graph& graph, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_GRAPH_ROLES_H_
