// Cuts a graph where shapes begin to depend on the data; see graph/shape_probe.h.
#ifndef OPREG_COMPILER_PARTITION_H_
#define OPREG_COMPILER_PARTITION_H_

#include <optional>
#include <span>
#include <vector>

#include "opreg/pass.h"

namespace opreg {

// The part of a graph that cannot be compiled until the part before it has run. Thread-compatible.
struct DeferredGraph {
  // The shapes and dtypes of the outputs, as far as they can be told yet.
  std::vector<Value> Outputs(const Snapshot& registry) const;

  // Collects what the probes gave, from the outputs of the part before.
  void ReadProbes(std::span<const void* const> outputs, std::vector<int64_t>& probed) const;
  Graph Resolve(std::span<const int64_t> probed, const Snapshot& registry) const;
  int64_t SourceOf(ValueId variable) const;  // The output of the part before. Throws Error.

  Graph graph;
  // The first outputs of the part before are the probes of these nodes.
  std::vector<size_t> probed_nodes;
  std::vector<int64_t> probe_sizes;  // How many numbers each gives.
  // Its other outputs feed these variables, which are in ascending order.
  std::vector<ValueId> live_ins;
};

bool HasShapeProbes(const Graph& graph, const Snapshot& registry);

// Optimize for as much of `graph` as has static shapes. The rest is taken out and returned. Values
// keep their numbers in both parts.
std::optional<DeferredGraph> OptimizeFirstPart(Graph& graph, const PassContext& context);

}  // namespace opreg

#endif  // OPREG_COMPILER_PARTITION_H_
