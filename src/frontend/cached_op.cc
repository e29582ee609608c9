#include "frontend/cached_op.h"

#include "format/symbol.h"
#include "frontend/operators.h"

namespace opreg::frontend {

CachedOp::CachedOp(Graph graph, std::vector<bool> is_weight)
    : graph_(std::move(graph)), is_weight_(std::move(is_weight)), programs_(/*objects=*/64) {
  Require(!graph_.outputs.empty(), "the symbol has no outputs");
  RequireSupported(graph_, RegisterFrontEnd());
}

std::vector<NDArray> CachedOp::Run(std::span<const NDArray> inputs, Context context, Mode mode,
                                   const Monitor* monitor) const {
  const std::shared_ptr<const Program> program = programs_.GetOrBuild(
      Digest::Of(Str(context, mode.numpy_shapes, mode.is_training)),
      [&] { return std::make_shared<Program>(graph_, is_weight_, context, mode); });
  std::vector<Observation> observations;
  std::vector<NDArray> outputs = program->Run(inputs, monitor != nullptr ? &observations : nullptr);
  for (const Observation& observation : observations) (*monitor)(observation);
  return outputs;
}

}  // namespace opreg::frontend
