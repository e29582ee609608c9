// A pointwise convolution without an activation commutes with an average. Averaged first, as in
// the transitions of a DenseNet, it has a fraction of the pixels to compute.
#include <map>

#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/nn/pooling.h"

namespace opreg::cpu {
namespace {

bool IsLinearAndPointwise(const PassContext& context, const NodeView& node) {
  const ops::FusedConvParams* p = MatchPlanarConv(context, node);
  return p != nullptr && !p->residual && p->activation == FusedActivation() &&
         p->window.kernel == Ints{1, 1} && p->window.stride == Ints{1, 1} &&
         p->window.pad == Ints{0, 0};
}

// Its windows must be whole at any size, or it would not keep the convolution's shift.
bool IsShrinkingAverage(const PassContext& context, const NodeView& node) {
  const auto* p = std::any_cast<ops::PoolingParams>(&node.attrs().parsed);
  if (p == nullptr || p->type != ops::PoolingParams::kAvg || p->layout.channels_last() ||
      !Match<ops::PoolDesc>(context, node)) {
    return false;
  }
  return p->global || (p->convention == ops::PoolingParams::kValid && p->window.pad == Ints{0, 0} &&
                       p->window.stride != Ints{1, 1});
}

void AverageFirst(Graph& graph, const PassContext& context) {
  std::map<ValueId, Node> convolutions;  // By their output.
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, const Node& node) {
    const NodeView view = rewriter.View(node);
    if (IsLinearAndPointwise(context, view)) convolutions.emplace(node.outputs[0], node);
    if (node.inputs.empty() || !convolutions.contains(node.inputs[0]) ||
        rewriter.uses()[node.inputs[0]] > 1 || !IsShrinkingAverage(context, view)) {
      return rewriter.Keep(node);
    }
    Node conv = convolutions.at(node.inputs[0]);
    conv.inputs[0] = rewriter.Emit(node.attrs, {conv.inputs[0]}).at(0);
    rewriter.Replace(node.outputs[0], rewriter.Emit(conv.attrs, conv.inputs).at(0));
  });
}

}  // namespace

void AddAverageFirstPass(Transaction& tx) {
  AddPass(tx, 730, "AverageFirst", "Moves an average in front of a pointwise convolution.",
          AverageFirst);
}

}  // namespace opreg::cpu
