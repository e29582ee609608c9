// Passes that leave the tuned kernels less to do. They run while images are still channels-first.
#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "opreg/rewriter.h"
#include "ops/common/elementwise.h"
#include "ops/elementwise/activation.h"
#include "ops/nn/convolution.h"
#include "ops/nn/scale_shift.h"

namespace opreg::cpu {
namespace {

using Conv = ops::FusedConvParams;

// Finds x * (clip(x + 3, 0, 6) / 6) and x * clip(x + 3, 0, 6) / 6, one node at a time.
class HardSwishFinder {
 public:
  void Visit(Rewriter& rewriter, const Node& node) {
    const Match match = Extend(rewriter.context(), rewriter.View(node));
    if (match.kind != kWhole) {
      if (match.kind != kNothing) matches_[node.outputs[0]] = match;
      return rewriter.Keep(node);
    }
    const int64_t channels = rewriter.shape(match.x)[1];
    rewriter.Replace(
        node.outputs[0],
        rewriter.Emit("_opreg_scale_shift", ops::WithActivation({}, {.is_hard_swish = true}),
                      {match.x, rewriter.Filled(channels, 1), rewriter.Filled(channels, 0)}));
  }

 private:
  enum Kind { kNothing, kShifted, kClipped, kGate, kSixfold, kWhole };
  struct Match {
    Kind kind = kNothing;
    ValueId x = 0;
  };

  Match Find(ValueId id) const {
    const auto found = matches_.find(id);
    return found == matches_.end() ? Match() : found->second;
  }

  Match Extend(const PassContext& context, const NodeView& node) const {
    const auto is = [&](std::string_view op) { return IsPlain(context, node, op); };
    const auto has_scalar = [&](float scalar) {
      return static_cast<float>(ops::ScalarParams::ValueFor(node)) == scalar;
    };
    const std::vector<ValueId>& inputs = node.node().inputs;
    if (inputs.empty() || node.out().shape.rank() < 2) return {};
    if (is("_plus_scalar") && has_scalar(3)) return {kShifted, inputs[0]};
    const Match first = Find(inputs[0]);
    if (first.kind == kShifted && is("clip") &&
        ops::ClipAsFusedActivation(node) == FusedActivation{1, 0, 6}) {
      return {kClipped, first.x};
    }
    if ((is("_div_scalar") && has_scalar(6)) || (is("_mul_scalar") && has_scalar(1 / 6.0F))) {
      return {first.kind == kClipped ? kGate : first.kind == kSixfold ? kWhole : kNothing, first.x};
    }
    for (int side = 0; side < 2 && (is("elemwise_mul") || is("broadcast_mul")); ++side) {
      const Match factor = Find(inputs[side]);
      if (factor.x == inputs[1 - side] && factor.kind == kGate) return {kWhole, factor.x};
      if (factor.x == inputs[1 - side] && factor.kind == kClipped) return {kSixfold, factor.x};
    }
    return {};
  }

  std::map<ValueId, Match> matches_;
};

void FindHardSwish(Graph& graph, const PassContext& context) {
  const auto is_clip = [](const Node& node) { return node.attrs->op->name == "clip"; };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_clip)) return;
  HardSwishFinder finder;
  Rewriter::Run(graph, context,
                [&](Rewriter& rewriter, const Node& node) { finder.Visit(rewriter, node); });
}

bool IsImageConv(const PassContext& context, const NodeView& node) {
  return IsPlain(context, node, "_opreg_conv") && node.params<Conv>().window.axes() == 2 &&
         !node.params<Conv>().input_layout.channels_last() &&
         !node.params<Conv>().output_layout.channels_last();
}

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
    if (IsImageConv(context, {graph, *node})) {
      const ops::WindowParams& w = node->attrs->params<Conv>().window;
      int64_t& spacing = spacings[node->outputs[0]];
      if (w.stride == Ints{1, 1}) spacing = std::max<int64_t>(wanted[node->outputs[0]], 1);
      if (w.kernel == Ints{1, 1} && w.pad == Ints{0, 0} && w.stride[0] == w.stride[1]) {
        wants[Conv::kData] = w.stride[0] * spacing;
      }
      if (wants.size() > Conv::kResidual) wants[Conv::kResidual] = spacing;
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
    const Conv& p = node.attrs->params<Conv>();
    if (p.residual && spacing > spacing_of(node.inputs[Conv::kResidual])) {
      node.inputs[Conv::kResidual] = rewriter.Emit(
          "Pooling", {{"kernel", "(1,1)"}, {"stride", Str(Ints(2, spacing))}, {"pool_type", "sum"}},
          {node.inputs[Conv::kResidual]});
    }
    const AttrDict stride = {{"stride", Str(Ints(2, p.window.stride[0] * spacing / before))}};
    const ValueId output =
        rewriter.Emit(ChangeAttrs(context.registry, *node.attrs, stride), node.inputs).at(0);
    thinned[output] = spacing;
    rewriter.Replace(node.outputs[0], output);
  });
}

// Only where Winograd's method is the alternative, since products look for zeros by themselves.
void MarkRectified(Graph& graph, const PassContext& context) {
  std::vector<bool> is_rectified(graph.values.size());
  for (Node& node : graph.nodes) {
    const NodeView view(graph, node);
    if (IsPlain(context, view, "_opreg_scale_shift")) {
      is_rectified[node.outputs[0]] = view.params<ops::ScaleShiftParams>().activation.low == 0;
    } else if (IsImageConv(context, view)) {
      is_rectified[node.outputs[0]] = view.params<Conv>().activation.low == 0;
      if (is_rectified[node.inputs[0]] && view.params<Conv>().window.kernel != Ints{1, 1}) {
        node.attrs = ChangeAttrs(context.registry, *node.attrs, {{"rectified", "True"}});
      }
    }
  }
}

}  // namespace

void RegisterRewrites(Transaction& tx) {
  AddPass(tx, 650, "FindHardSwish", "Makes one node of the four of a hard swish.", FindHardSwish);
  AddPass(tx, 720, "MoveStridesUpstream", "Leaves out the pixels that a later stride would skip.",
          MoveStridesUpstream);
  AddPass(tx, 740, "MarkRectified", "Notes which convolutions follow a relu.", MarkRectified);
}

}  // namespace opreg::cpu
