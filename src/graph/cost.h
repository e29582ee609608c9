// How much arithmetic a node does. It is for reports: nothing that runs depends on it.
#ifndef OPREG_GRAPH_COST_H_
#define OPREG_GRAPH_COST_H_

#include <functional>

#include "opreg/op_attrs.h"

namespace opreg {

// The operations of the textbook algorithm, where a multiply-add counts as two. It is asked only of
// nodes whose shapes are known and have passed their operator's rule.
using FFlops = std::function<double(const NodeView&)>;
inline constexpr AttrKey<FFlops> kFlops{"FFlops"};

// Without the attribute, a view costs nothing and other nodes one operation per element of output
// 0.
inline double CountFlops(const Snapshot& registry, const NodeView& node) {
  if (const FFlops* count = registry.Find(node.attrs().op, kFlops)) return (*count)(node);
  return Holds(registry, kIsView, node) ? 0 : static_cast<double>(node.out().shape.size());
}

}  // namespace opreg

#endif  // OPREG_GRAPH_COST_H_
