// Places every value that a graph computes in one arena. Values that are never alive together
// share memory.
#ifndef OPREG_COMPILER_PLAN_MEMORY_H_
#define OPREG_COMPILER_PLAN_MEMORY_H_

#include <cstdint>
#include <vector>

#include "opreg/graph.h"

namespace opreg {

// What a node asks of the arena, besides room for its outputs.
struct NodeMemory {
  bool is_view = false;
  std::vector<int> inplace_inputs = {};
  int64_t scratch_bytes = 0;
};

struct MemoryPlan {
  // For each value, the one whose memory it lives in: itself, unless it is a view.
  std::vector<ValueId> owners;
  std::vector<int64_t> offsets;          // For each owner that a node computes; -1 for the rest.
  std::vector<int64_t> scratch_offsets;  // For each node.
  int64_t bytes = 0;
};

// Variables and constants are never written. Throws Error beyond kMaxPlanBytes.
MemoryPlan PlanMemory(const Graph& graph, const std::vector<NodeMemory>& nodes);

}  // namespace opreg

#endif  // OPREG_COMPILER_PLAN_MEMORY_H_
