#ifndef OPREG_FRONTEND_CACHED_OP_H_
#define OPREG_FRONTEND_CACHED_OP_H_

#include <functional>
#include <span>
#include <vector>

#include "frontend/program.h"

namespace opreg::frontend {

// Is told of each inner value after a run, on the caller's thread. It may throw.
using Monitor = std::function<void(const Observation&)>;

// A graph with a Program for each device and mode in which it is run. Thread-safe.
class CachedOp {
 public:
  // `is_weight` is for each variable. Throws Error if the graph has unsupported nodes.
  CachedOp(Graph graph, std::vector<bool> is_weight);

  // As Program::Run. `monitor` may be null.
  std::vector<NDArray> Run(std::span<const NDArray> inputs, Context context, Mode mode,
                           const Monitor* monitor) const;

 private:
  const Graph graph_;
  const std::vector<bool> is_weight_;
  mutable Cache<Program> programs_;
};

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_CACHED_OP_H_
