// A channels-last node is an ordinary node on transposed tensors, so kernels need not know about
// layouts. Each converted output is followed by a transposition back. A converted user reads the
// channels-last value instead, and transpositions that nobody reads are removed at the end.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/kernel_selection.h"
#include "compiler/passes.h"
#include "opreg/backend.h"
#include "opreg/op_traits.h"
#include "opreg/rewriter.h"

namespace opreg {
namespace {

class LayoutChooser {
 public:
  explicit LayoutChooser(const BackendPreferences& backend) : backend_(backend) {}

  void Visit(Rewriter& rewriter, const Node& node) {
    const int rank = rewriter.shape(node.outputs[0]).rank();
    std::optional<ChannelsLast> layout = FindLayout(rewriter, node, rank);
    const auto is_at_hand = [&](int input) { return IsComputedLast(node.inputs[input], rank); };
    if (!layout || !(layout->preferred ||
                     std::any_of(layout->inputs.begin(), layout->inputs.end(), is_at_hand))) {
      return rewriter.Keep(node);
    }
    if (layout->params_for_planar_input.has_value() && backend_.reads_planar_input &&
        !moved_.contains({node.inputs[0], rank})) {
      layout->params = std::move(layout->params_for_planar_input);
      std::erase(layout->inputs, 0);
    }
    Node converted = node;
    if (layout->params.has_value()) {
      converted.attrs = WithParams(*node.attrs, std::move(layout->params));
    } else if (!layout->changes.empty()) {
      converted.attrs = ChangeAttrs(rewriter.context().registry, *node.attrs, layout->changes);
    }
    for (const int input : layout->inputs)
      converted.inputs[input] = MoveChannelsLast(rewriter, node.inputs[input], rank);
    for (ValueId& id : converted.outputs) {
      const Shape shape = rewriter.shape(id);
      id = rewriter.Add({shape.Without(1).Append(shape[1]), rewriter.dtype(id)});
    }
    rewriter.Keep(converted);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId planar = rewriter.MoveAxis(converted.outputs[i], -1, 1);
      rewriter.Replace(node.outputs[i], planar);
      moved_[{planar, rank}] = {converted.outputs[i], true};
    }
  }

 private:
  struct Moved {
    ValueId id;
    bool is_computed;  // By a converted node, and not by a transposition.
  };

  // A kernel that has claimed the node has seen its attributes, so at most the shapes may change.
  static bool KernelAllows(const PassContext& context, const NodeView& node,
                           const ChannelsLast& layout) {
    return MayRewrite(context, node) || (SelectKernel(context, node)->any_layout &&
                                         layout.changes.empty() && !layout.params.has_value());
  }

  bool Covers(const FChannelsLast& trait, int rank) const {
    return rank == 4 ||
           (IsSpatialRank(rank) && trait.is_of_any_rank && backend_.channels_last_of_any_rank);
  }

  std::optional<ChannelsLast> FindLayout(const Rewriter& rewriter, const Node& node,
                                         int rank) const {
    const FChannelsLast* trait = rewriter.context().registry.Find(node.attrs->op, kChannelsLast);
    const auto has_rank = [&](ValueId id) { return rewriter.shape(id).rank() == rank; };
    if (trait == nullptr || !Covers(*trait, rank) || !std::ranges::all_of(node.outputs, has_rank)) {
      return std::nullopt;
    }
    std::optional<ChannelsLast> layout = trait->rule(rewriter.View(node));
    if (!layout || !KernelAllows(rewriter.context(), rewriter.View(node), *layout))
      return std::nullopt;
    if (layout->inputs.empty()) {
      layout->inputs.resize(node.inputs.size());
      std::iota(layout->inputs.begin(), layout->inputs.end(), 0);
    }
    const auto fits = [&](int input) {
      const Value& value = rewriter.graph().values[node.inputs.at(input)];
      // DropIgnoredInputs leaves a constant without any memory.
      const bool is_ignored = value.constant && value.constant->bytes.size() == 0 &&
                              value.constant->bytes.data() == nullptr;
      return value.shape.rank() <= rank && !is_ignored;
    };
    return std::all_of(layout->inputs.begin(), layout->inputs.end(), fits) ? layout : std::nullopt;
  }

  bool IsComputedLast(ValueId id, int rank) const {
    const auto known = moved_.find({id, rank});
    return known != moved_.end() && known->second.is_computed;
  }

  ValueId MoveChannelsLast(Rewriter& rewriter, ValueId id, int rank) {
    if (const auto known = moved_.find({id, rank}); known != moved_.end()) return known->second.id;
    const Shape shape = rewriter.shape(id);
    const ValueId full = rewriter.Reshape(id, Shape::OfRank(rank - shape.rank(), 1).Append(shape));
    const ValueId moved = rewriter.MoveAxis(full, 1, -1);
    moved_[{id, rank}] = {moved, false};
    return moved;
  }

  BackendPreferences backend_;
  // From a value, broadcast to a rank, to the same elements with the channels last.
  std::map<std::pair<ValueId, int>, Moved> moved_;
};

}  // namespace

void ChooseLayouts(Graph& graph, const PassContext& context) {
  const BackendPreferences backend = PreferencesOf(context);
  if (backend.prefers_channels_last == nullptr || !backend.prefers_channels_last(graph)) return;
  LayoutChooser chooser(backend);
  Rewriter::Run(graph, context,
                [&](Rewriter& rewriter, const Node& node) { chooser.Visit(rewriter, node); });
}

}  // namespace opreg
