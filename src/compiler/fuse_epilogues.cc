// A fused node takes the place of the epilogue, not of the producer, because the epilogue's other
// inputs may be computed between the two. The producer is left behind unused, and is removed.
#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "opreg/backend.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

class Fuser {
 public:
  explicit Fuser(const BackendPreferences& backend) : backend_(backend) {}

  void Visit(Rewriter& rewriter, const Node& node) {
    if (const std::optional<ValueId> fused = Fuse(rewriter, node)) {
      rewriter.Replace(node.outputs[0], *fused);
    } else {
      rewriter.Keep(node);
    }
    const Graph& graph = rewriter.graph();
    producers_.resize(graph.values.size(), kNone);
    producers_[graph.nodes.back().outputs[0]] = graph.nodes.size() - 1;
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  std::optional<ValueId> Fuse(Rewriter& rewriter, const Node& node) const {
    const PassContext& context = rewriter.context();
    const FEpilogue* describe = context.registry.Find(node.attrs->op, kEpilogue);
    const NodeView view = rewriter.View(node);
    if (describe == nullptr || !backend_.fuses_epilogue(view) ||
        !UsesOnlyFirstOutput(node, rewriter.uses()) || !MayRewrite(context, view)) {
      return std::nullopt;
    }
    const std::optional<Epilogue> epilogue = (*describe)(view);
    if (!epilogue) return std::nullopt;
    const int candidates = epilogue->kind == Epilogue::kAdd ? 2 : 1;
    for (int input = 0; input < candidates; ++input) {
      if (const auto fused = FuseInto(rewriter, node, input, *epilogue)) return fused;
    }
    return std::nullopt;
  }

  std::optional<ValueId> FuseInto(Rewriter& rewriter, const Node& node, int input,
                                  const Epilogue& epilogue) const {
    const ValueId between = node.inputs[input];
    if (between >= std::ssize(producers_) || producers_[between] == kNone ||
        rewriter.uses()[between] != 1) {
      return std::nullopt;
    }
    const Node producer = rewriter.graph().nodes[producers_[between]];  // Emitting moves the nodes.
    const FAbsorb* absorb = rewriter.context().registry.Find(producer.attrs->op, kAbsorb);
    if (absorb == nullptr || !MayRewrite(rewriter.context(), rewriter.View(producer))) {
      return std::nullopt;
    }
    std::vector<ValueId> operands = node.inputs;
    operands.erase(operands.begin() + input);
    return (*absorb)(rewriter, producer, epilogue, operands);
  }

  BackendPreferences backend_;
  std::vector<size_t> producers_;  // Of first outputs, as places in the new list of nodes.
};

}  // namespace

void FuseEpilogues(Graph& graph, const PassContext& context) {
  const BackendPreferences backend = PreferencesOf(context);
  if (backend.fuses_epilogue == nullptr) return;
  Fuser fuser(backend);
  Rewriter::Run(graph, context,
                [&](Rewriter& rewriter, const Node& node) { fuser.Visit(rewriter, node); });
}

}  // namespace opreg
