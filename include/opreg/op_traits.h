// The traits through which an operator takes part in expansion, lowering, fusion and layout, and
// states its cost. The passes know only these, never an operator's name. All are optional, and the
// built-in operators have no others.
//
//   OpDef(tx, "relu6", "min(max(x, 0), 6).")
//       .elementwise()
//       .set(kEpilogue, AsActivation({.low = 0, .high = 6}))
//       .kernel(BuildRelu6);
//
// Rules are called by any number of threads at once, for nodes whose shapes and dtypes are known.
#ifndef OPREG_OP_TRAITS_H_
#define OPREG_OP_TRAITS_H_

#include <any>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "opreg/graph.h"
#include "opreg/op_attrs.h"

namespace opreg {

class Rewriter;  // See opreg/rewriter.h.

// Defines an operator in terms of others: emits their nodes, and returns a value for each output.
// It is asked about every node that no kernel accepts, and the new nodes go through all passes.
using FExpand = std::function<std::vector<ValueId>(Rewriter&, const Node&)>;
inline constexpr AttrKey<FExpand> kExpand{"FExpand"};

// An optimisation: emits nodes that can be fused or run faster, and returns the value that replaces
// output 0; or emits nothing and declines. It is asked only if no other output is used, and the new
// nodes are not lowered again.
using FLower = std::function<std::optional<ValueId>(Rewriter&, const Node&)>;
inline constexpr AttrKey<FLower> kLower{"FLower"};

// The operators whose kernels do the work after expansion or lowering, for `opreg ops`.
inline constexpr AttrKey<Names> kLoweredTo{"LoweredTo"};

// y = clamp(x < 0 ? x * slope : x, low, high), which covers relu, leaky relu and clip; or else the
// hard swish y = x * clamp(x + 3, 0, 6) / 6. By default it changes nothing.
struct FusedActivation {
  bool operator==(const FusedActivation&) const = default;

  template <typename T>
  OPREG_HD T operator()(T x) const {
    if (is_hard_swish) return x * (x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6);
    if (x < 0) x *= slope;
    return x < low ? low : x > high ? high : x;  // NaN stays.
  }

  float slope = 1;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool is_hard_swish = false;
};

// An elementwise node with one output, described so that the node before it can do its work.
struct Epilogue {
  enum Kind {
    kScaleShift,  // Per channel (axis 1), by inputs 1 and 2; then `activation`.
    kAdd,         // Of inputs 0 and 1, which have one shape; then `activation`.
    kActivation,
  };
  Kind kind;
  FusedActivation activation = {};
};
using FEpilogue = std::function<std::optional<Epilogue>(const NodeView&)>;
inline constexpr AttrKey<FEpilogue> kEpilogue{"FEpilogue"};

// The rule of an operator that is always this activation.
inline FEpilogue AsActivation(FusedActivation activation) {
  return [=](const NodeView& /*node*/) { return Epilogue{Epilogue::kActivation, activation}; };
}

// Emits a node that does the work of `producer` and then that of an epilogue, whose other inputs
// are `operands`, and returns its output; or emits nothing and declines.
using FAbsorb = std::function<std::optional<ValueId>(
    Rewriter&, const Node& producer, const Epilogue&, const std::vector<ValueId>& operands)>;
inline constexpr AttrKey<FAbsorb> kAbsorb{"FAbsorb"};

// How a node whose outputs are all NCHW can work on NHWC tensors instead.
struct ChannelsLast {
  AttrDict changes = {};  // To its attributes.
  // The inputs to hand over as NHWC; all if empty. Those of lower rank are first given leading
  // axes of extent 1, as broadcasting does.
  std::vector<int> inputs = {};
  // If false, it is done only when that saves a transposition.
  bool preferred = false;
  // If given: the node's new parameter struct, in place of `changes`.
  std::any params = {};
  // If given: the parameters with which it reads input 0 as NCHW, and still writes NHWC.
  std::any params_for_planar_input = {};
};

// A function from a node to its ChannelsLast, or to nullopt if it must stay as it is.
struct FChannelsLast {
  template <std::invocable<const NodeView&> Rule>
  FChannelsLast(Rule function) : rule(std::move(function)) {}

  std::function<std::optional<ChannelsLast>(const NodeView&)> rule;
  bool is_of_any_rank = false;
};
inline constexpr AttrKey<FChannelsLast> kChannelsLast{"FChannelsLast"};

// Lets a rule be asked about sequences (NCW) and volumes (NCDHW) too, and not only about images.
inline FChannelsLast OfAnyRank(FChannelsLast rule) {
  rule.is_of_any_rank = true;
  return rule;
}

// Whether a value of this rank can be a batch of sequences, images or volumes.
constexpr bool IsSpatialRank(int rank) { return rank >= 3 && rank <= 5; }

// Where an axis lies once the channels are last.
constexpr int ChannelsLastAxis(int axis, int rank = 4) {
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

// The rule of elementwise operators, which need no change.
inline std::optional<ChannelsLast> AnyLayout(const NodeView& /*node*/) { return ChannelsLast{}; }

// Whether what the rules above do with a node holds at other sizes, so that a plan for those can
// reuse it. They may then depend on ranks, on which extents are 0 or 1, and on how many channels
// there are up to kManyChannels. By default an operator that has such rules, or that ignores an
// input, is rewritten anew for each size.
inline constexpr AttrKey<bool> kFitsAnySize{"FitsAnySize"};
inline constexpr int64_t kManyChannels = 8;

// The operations of the textbook algorithm, where a multiply-add counts as two. It is for reports:
// nothing that runs depends on it.
using FFlops = std::function<double(const NodeView&)>;
inline constexpr AttrKey<FFlops> kFlops{"FFlops"};

// Without kFlops, a view costs nothing, and another node one operation per element of output 0.
inline double CountFlops(const Snapshot& registry, const NodeView& node) {
  if (const FFlops* count = registry.Find(node.attrs().op, kFlops)) return (*count)(node);
  return Holds(registry, kIsView, node) ? 0 : static_cast<double>(node.out().shape.size());
}

}  // namespace opreg

#endif  // OPREG_OP_TRAITS_H_
