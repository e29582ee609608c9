// A channels-last node is an ordinary node on transposed tensors, so kernels need not know about
// layouts. Each converted output is followed by a transposition back to NCHW. A converted user
// reads the NHWC value instead, and transpositions that nobody reads are removed at the end.
#include <algorithm>
#include <map>
#include <numeric>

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
    std::optional<ChannelsLast> layout = FindLayout(rewriter, node);
    const auto is_at_hand = [&](int input) { return IsComputedAsNhwc(node.inputs[input]); };
    if (!layout || !(layout->preferred ||
                     std::any_of(layout->inputs.begin(), layout->inputs.end(), is_at_hand))) {
      return rewriter.Keep(node);
    }
    if (layout->params_for_planar_input.has_value() && backend_.reads_planar_input &&
        !nhwc_.contains(node.inputs[0])) {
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
      converted.inputs[input] = ToNhwc(rewriter, node.inputs[input]);
    for (ValueId& id : converted.outputs) {
      const Shape s = rewriter.shape(id);
      id = rewriter.Add({{s[0], s[2], s[3], s[1]}, rewriter.dtype(id)});
    }
    rewriter.Keep(converted);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId planar = rewriter.MoveAxis(converted.outputs[i], -1, 1);
      rewriter.Replace(node.outputs[i], planar);
      nhwc_[planar] = {converted.outputs[i], true};
    }
  }

 private:
  struct Nhwc {
    ValueId id;
    bool is_computed;  // By a converted node, and not by a transposition.
  };

  // A kernel that has claimed the node has seen its attributes, so at most the shapes may change.
  static bool KernelAllows(const PassContext& context, const NodeView& node,
                           const ChannelsLast& layout) {
    return MayRewrite(context, node) || (SelectKernel(context, node)->any_layout &&
                                         layout.changes.empty() && !layout.params.has_value());
  }

  static std::optional<ChannelsLast> FindLayout(const Rewriter& rewriter, const Node& node) {
    const FChannelsLast* rule = rewriter.context().registry.Find(node.attrs->op, kChannelsLast);
    const auto is_image = [&](ValueId id) { return rewriter.shape(id).rank() == 4; };
    if (rule == nullptr || !std::all_of(node.outputs.begin(), node.outputs.end(), is_image)) {
      return std::nullopt;
    }
    std::optional<ChannelsLast> layout = (*rule)(rewriter.View(node));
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
      return value.shape.rank() <= 4 && !is_ignored;
    };
    return std::all_of(layout->inputs.begin(), layout->inputs.end(), fits) ? layout : std::nullopt;
  }

  bool IsComputedAsNhwc(ValueId id) const {
    const auto known = nhwc_.find(id);
    return known != nhwc_.end() && known->second.is_computed;
  }

  ValueId ToNhwc(Rewriter& rewriter, ValueId id) {
    if (const auto known = nhwc_.find(id); known != nhwc_.end()) return known->second.id;
    const Shape shape = rewriter.shape(id);
    const ValueId image = rewriter.Reshape(id, Shape::OfRank(4 - shape.rank(), 1).Append(shape));
    nhwc_[id] = {rewriter.MoveAxis(image, 1, -1), false};
    return nhwc_[id].id;
  }

  BackendPreferences backend_;
  std::map<ValueId, Nhwc> nhwc_;  // From an NCHW value to the same elements as NHWC.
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
