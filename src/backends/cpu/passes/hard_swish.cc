// MXNet has no operator for the hard swish, so models spell it out in four nodes.
#include <algorithm>
#include <map>

#include "backends/cpu/passes/passes.h"
#include "opreg/rewriter.h"
#include "ops/common/descriptors.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/functions.h"
#include "ops/nn/scale_shift.h"

namespace opreg::cpu {
namespace {

// Finds x * (clip(x + 3, 0, 6) / 6) and x * clip(x + 3, 0, 6) / 6, one node at a time.
class HardSwishFinder {
 public:
  void Visit(Rewriter& rewriter, const Node& node) {
    const Partial partial = Extend(rewriter.context(), rewriter.View(node));
    if (partial.kind != kWhole) {
      if (partial.kind != kNothing) partials_[node.outputs[0]] = partial;
      return rewriter.Keep(node);
    }
    const int64_t channels = rewriter.shape(partial.x)[1];
    const ValueId ones = rewriter.Filled(channels, 1);
    const ValueId zeros = rewriter.Filled(channels, 0);
    rewriter.Replace(node.outputs[0],
                     ops::EmitScaleShift(rewriter, {.activation = {.is_hard_swish = true}},
                                         partial.x, ones, zeros));
  }

 private:
  enum Kind { kNothing, kShifted, kClipped, kGate, kSixfold, kWhole };
  struct Partial {
    Kind kind = kNothing;
    ValueId x = 0;
  };

  Partial Find(ValueId id) const {
    const auto found = partials_.find(id);
    return found == partials_.end() ? Partial() : found->second;
  }

  Partial Extend(const PassContext& context, const NodeView& node) const {
    const std::vector<ValueId>& inputs = node.node().inputs;
    // Elsewhere a scalar may come from an extent, and the result of this pass serves other sizes.
    const bool* fits = context.registry.Find(node.attrs().op, kFitsAnySize);
    if (fits == nullptr || !*fits || inputs.empty() || node.out().shape.rank() < 2) return {};
    const Partial first = Find(inputs[0]);
    if (const auto clip = Match<ops::ClipParams>(context, node)) {
      return {first.kind == kShifted && clip->low == 0 && clip->high == 6 ? kClipped : kNothing,
              first.x};
    }
    const std::optional<ops::BinaryDesc> desc = Match<ops::BinaryDesc>(context, node);
    if (!desc) return {};
    const auto is = [&](int function, float scalar) {
      return desc->function == function && desc->scalar && !desc->scalar_is_left &&
             static_cast<float>(*desc->scalar) == scalar;
    };
    if (is(add_, 3)) return {kShifted, inputs[0]};
    if (is(divide_, 6) || is(multiply_, 1 / 6.0F)) {
      return {first.kind == kClipped ? kGate : first.kind == kSixfold ? kWhole : kNothing, first.x};
    }
    for (int side = 0; side < 2 && desc->function == multiply_ && !desc->scalar; ++side) {
      const Partial factor = Find(inputs[side]);
      if (factor.x == inputs[1 - side] && factor.kind == kGate) return {kWhole, factor.x};
      if (factor.x == inputs[1 - side] && factor.kind == kClipped) return {kSixfold, factor.x};
    }
    return {};
  }

  const int add_ = ops::FindBinaryFunction("a + b").position;
  const int multiply_ = ops::FindBinaryFunction("a * b").position;
  const int divide_ = ops::FindBinaryFunction("a / b").position;
  std::map<ValueId, Partial> partials_;
};

void FindHardSwish(Graph& graph, const PassContext& context) {
  const auto is_clip = [&](const Node& node) {
    return DescriptorOf<ops::ClipParams>({graph, node}).has_value();
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_clip)) return;
  HardSwishFinder finder;
  Rewriter::Run(graph, context,
                [&](Rewriter& rewriter, const Node& node) { finder.Visit(rewriter, node); });
}

}  // namespace

void AddHardSwishPass(Transaction& tx) {
  AddPass(tx, 650, "FindHardSwish", "Makes one node of the four of a hard swish.", FindHardSwish);
}

}  // namespace opreg::cpu
