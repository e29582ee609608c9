// Leaves the convolutions less to do. It runs while images are still channels-first.
#include <algorithm>
#include <map>

#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/nn/pooling.h"

namespace opreg::cpu {
namespace {

using Conv = ops::FusedConvParams;

// For each value n, where only every n-th pixel of every n-th row is read, and a convolution
// without a stride of its own computes it. Otherwise 1.
std::vector<int64_t> FindSpacings(const Graph& graph, const PassContext& context) {
  std::vector<int64_t> wanted(graph.values.size());  // 0 until a reader is seen.
  std::vector<int64_t> spacings(graph.values.size(), 1);
  const auto want = [&](ValueId id, int64_t n) {
    wanted[id] = wanted[id] == 0 || wanted[id] == n ? n : 1;
  };
  for (const ValueId id : graph.outputs) want(id, 1);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::vector<int64_t> wants(node->inputs.size(), 1);
    if (const Conv* conv = MatchPlanarConv(context, {graph, *node}, {})) {
      const ops::WindowParams& w = conv->window;
      int64_t& spacing = spacings[node->outputs[0]];
      if (w.stride == Ints{1, 1}) spacing = std::max<int64_t>(wanted[node->outputs[0]], 1);
      if (w.kernel == Ints{1, 1} && w.pad == Ints{0, 0} && w.stride[0] == w.stride[1]) {
        wants[Conv::kData] = w.stride[0] * spacing;
      }
      if (conv->residual) wants[Conv::kResidual] = spacing;
    }
    for (size_t i = 0; i < wants.size(); ++i) want(node->inputs[i], wants[i]);
  }
  return spacings;
}

// In the original ResNet, each stage ends with a block of whose output the next reads a quarter.
void MoveStridesUpstream(Graph& graph, const PassContext& context) {
  const std::vector<int64_t> spacings = FindSpacings(graph, context);
  if (std::all_of(spacings.begin(), spacings.end(), [](int64_t n) { return n == 1; })) return;
  // The replacements of values that were thinned out are the only new ones that nodes read.
  std::map<ValueId, int64_t> thinned;
  const auto spacing_of = [&](ValueId id) { return thinned.contains(id) ? thinned[id] : 1; };
  Rewriter::Run(graph, context, [&](Rewriter& rewriter, Node node) {
    const int64_t spacing = spacings[node.outputs[0]];
    const int64_t before = node.inputs.empty() ? 1 : spacing_of(node.inputs[0]);
    if (spacing == 1 && before == 1) return rewriter.Keep(std::move(node));
    Conv p = node.attrs->params<Conv>();
    if (p.residual && spacing > spacing_of(node.inputs[Conv::kResidual])) {
      const ValueId reals = rewriter.Cast(node.inputs[Conv::kResidual], DType::kFloat32);
      node.inputs[Conv::kResidual] = ops::EmitSubsampling(rewriter, reals, spacing);
    }
    p.window.stride = Ints(2, p.window.stride[0] * spacing / before);
    const ValueId output = rewriter.Emit(WithParams(*node.attrs, std::move(p)), node.inputs).at(0);
    thinned[output] = spacing;
    rewriter.Replace(node.outputs[0], output);
  });
}

}  // namespace

void AddStridesPass(Transaction& tx) {
  AddPass(tx, 720, "MoveStridesUpstream", "Leaves out the pixels that a later stride would skip.",
          MoveStridesUpstream);
}

}  // namespace opreg::cpu
