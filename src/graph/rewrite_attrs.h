// The attributes through which an operator takes part in lowering, fusion and layout. The passes
// know only these, never an operator's name. All are optional.
#ifndef OPREG_GRAPH_REWRITE_ATTRS_H_
#define OPREG_GRAPH_REWRITE_ATTRS_H_

#include <functional>
#include <limits>
#include <optional>

#include "opreg/graph.h"

namespace opreg {

class Rewriter;

// A hidden attribute of a node whose tensors were converted for want of a kernel: the dtype that
// its first input had.
inline constexpr const char* kConvertedFrom = "__converted_from__";

// Emits equivalent nodes that can be fused or run faster, and returns the value that replaces
// output 0; or emits nothing and declines. Asked only if no other output is used.
using FLower = std::function<std::optional<ValueId>(Rewriter&, const Node&)>;
inline constexpr AttrKey<FLower> kLower{"FLower"};

// y = clamp(x < 0 ? x * slope : x, low, high), which covers relu, leaky relu and clip. Or
// else, only in plans for the CPU, y = x * clamp(x + 3, 0, 6) / 6.
struct Clamp {
  bool operator==(const Clamp&) const = default;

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

// An elementwise float32 node, described so that the node before it can do its work.
struct Epilogue {
  enum Kind {
    kScaleShift,  // Per channel (axis 1), by inputs 1 and 2; then `clamp`.
    kAdd,         // Of inputs 0 and 1, which have one shape.
    kClamp,
  };
  Kind kind;
  Clamp clamp = {};
};
using FEpilogue = std::function<std::optional<Epilogue>(const NodeView&)>;
inline constexpr AttrKey<FEpilogue> kEpilogue{"FEpilogue"};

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
  // If given: changes to make instead when input 0 is at hand only as NCHW, and is taken as such.
  std::optional<AttrDict> changes_for_planar_input = std::nullopt;
};
using FChannelsLast = std::function<std::optional<ChannelsLast>(const NodeView&)>;
inline constexpr AttrKey<FChannelsLast> kChannelsLast{"FChannelsLast"};

// Whether what the rules above do with a node holds at other sizes, so that a plan for those can
// reuse it (passes/draft.h). They may then depend on ranks, on which extents are 0 or 1, and on how
// many channels there are up to kManyChannels. By default an
// operator that has such rules, or that ignores an input, is rewritten anew for each size.
inline constexpr AttrKey<bool> kFitsAnySize{"FitsAnySize"};
inline constexpr int64_t kManyChannels = 8;

// Where an axis of NCHW lies in NHWC.
constexpr int ChannelsLastAxis(int axis) { return axis == 0 ? 0 : axis == 1 ? 3 : axis - 1; }

// The rule of elementwise operators, which need no change.
inline std::optional<ChannelsLast> AnyLayout(const NodeView& /*node*/) { return ChannelsLast{}; }

}  // namespace opreg

#endif  // OPREG_GRAPH_REWRITE_ATTRS_H_
