// Lets a convolution pad its own input, where a model has a separate node for that.
#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/shape/pad.h"

namespace opreg::cpu {
namespace {

// The window that reads the unpadded image, if there is one.
std::optional<ops::WindowParams> WithPadding(ops::WindowParams window, const ops::PadParams& pad) {
  if (pad.mode != ops::PadParams::kConstant || pad.value != 0 || pad.width.size() != 8) {
    return std::nullopt;
  }
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t most =
        axis < 2 ? 0 : window.Along(axis - 2, 1).reach() - 1 - window.pad[axis - 2];
    if (pad.before(axis) != pad.after(axis) || pad.before(axis) > most) return std::nullopt;
    if (axis >= 2) window.pad[axis - 2] += pad.before(axis);
  }
  return window;
}

void AbsorbPadding(Graph& graph, const PassContext& context) {
  std::vector<const Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    producers[node.outputs[0]] = &node;
    const ops::FusedConvParams* conv = MatchPlanarConv(context, {graph, node});
    const Node* before = conv != nullptr ? producers[node.inputs[0]] : nullptr;
    if (before == nullptr) continue;
    const std::optional<ops::PadParams> pad = Match<ops::PadParams>(context, {graph, *before});
    if (!pad || graph.values[before->inputs[0]].shape.size() == 0) continue;
    if (const auto window = WithPadding(conv->window, *pad)) {
      ops::FusedConvParams p = *conv;
      p.window = *window;
      node.attrs = WithParams(*node.attrs, std::move(p));
      node.inputs[0] = before->inputs[0];
    }
  }
  RemoveUnused(graph);
}

}  // namespace

void AddPaddingPass(Transaction& tx) {
  AddPass(tx, 715, "AbsorbPadding", "Lets a convolution do the padding before it.", AbsorbPadding);
}

}  // namespace opreg::cpu
