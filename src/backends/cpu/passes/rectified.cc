// Tells convolutions that their data comes from a relu, and so has many zeros.
#include <vector>

#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"

namespace opreg::cpu {
namespace {

// Only where Winograd's method is the alternative, since products look for zeros by themselves.
void MarkRectified(Graph& graph, const PassContext& context) {
  std::vector<bool> is_rectified(graph.values.size());
  for (Node& node : graph.nodes) {
    if (const ops::FusedConvParams* conv = MatchPlanarConv(context, {graph, node})) {
      is_rectified[node.outputs[0]] = conv->activation.low == 0;
      if (!is_rectified[node.inputs[0]] || conv->window.kernel == Ints{1, 1}) continue;
      ops::FusedConvParams marked = *conv;
      marked.rectified = true;
      node.attrs = WithParams(*node.attrs, std::move(marked));
    } else if (const auto desc = Match<ScaleShiftDesc>(context, {graph, node})) {
      is_rectified[node.outputs[0]] = desc->activation.low == 0;
    }
  }
}

}  // namespace

void AddRectifiedPass(Transaction& tx) {
  AddPass(tx, 740, "MarkRectified", "Notes which convolutions follow a relu.", MarkRectified);
}

}  // namespace opreg::cpu
