#include "graph/roles.h"

#include <algorithm>

#include "opreg/op_attrs.h"

namespace opreg {

Roles FindRoles(const Graph& graph, const Snapshot& registry) {
  Roles roles{std::vector<bool>(graph.values.size()), std::vector<bool>(graph.values.size())};
  for (const ValueId id : graph.outputs) roles.is_read[id] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const int index : Indices(registry, kMutateInputs, *node->attrs)) {
      roles.is_auxiliary[node->inputs.at(index)] = true;
    }
    const auto is_read = [&](ValueId id) { return roles.is_read[id]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_read)) continue;
    const std::vector<int> ignored = Indices(registry, kIgnoreInputs, *node->attrs);
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      if (std::count(ignored.begin(), ignored.end(), i) == 0) roles.is_read[node->inputs[i]] = true;
    }
  }
  return roles;
}

}  // namespace opreg
