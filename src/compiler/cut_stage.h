// Cuts a graph where shapes begin to depend on the data; see graph/shape_probe.h.
#ifndef OPREG_COMPILER_CUT_STAGE_H_
#define OPREG_COMPILER_CUT_STAGE_H_

#include <optional>
#include <vector>

#include "opreg/pass.h"

namespace opreg {

// The part of a graph that cannot be compiled until the part before it has run. Thread-compatible.
struct Remainder {
  // The shapes and dtypes of the outputs, as far as they can be told yet.
  std::vector<Value> PredictOutputs(const Snapshot& registry) const;

  // The graph, given what the probes of the waiting nodes yielded, one after another.
  Graph Resolve(const std::vector<int64_t>& probed, const Snapshot& registry) const;

  Graph graph;
  std::vector<size_t> waiting;  // Nodes. The first outputs of the part before are their probes,
  std::vector<ValueId> handed;  // and the others feed these variables, in ascending order.
  std::vector<int64_t> probe_sizes;  // How many numbers each probe yields.
};

bool HasShapeProbes(const Graph& graph, const Snapshot& registry);

// ApplyPlanPasses for as much of `graph` as has static shapes, which is nearly always all of it.
// The rest is taken out and returned. Values keep their numbers in both parts.
std::optional<Remainder> ApplyPlanPassesToStage(Graph& graph, const PassContext& context);

}  // namespace opreg

#endif  // OPREG_COMPILER_CUT_STAGE_H_
