// Operators whose output shapes depend on the elements of their inputs.
//
// The rule of such an operator leaves those extents unknown, and the operator names a probe:
// another operator, with the same attributes and inputs, whose output is one int64, or a few. The
// runtime runs the graph as far as the probe, and then compiles the rest with those numbers among
// the node's attributes, from which the rule can now tell all. If the node's users imply its shape,
// no probe runs, so the kernel must check that the elements fit.
#ifndef OPREG_GRAPH_SHAPE_PROBE_H_
#define OPREG_GRAPH_SHAPE_PROBE_H_

#include <optional>
#include <string>

#include "graph/attr_text.h"
#include "opreg/op.h"

namespace opreg {

inline constexpr AttrKey<std::string> kShapeProbe{"FShapeProbe"};

inline constexpr const char* kProbed = "__probed__";

// What the node's probe gave, if it has run and gives one number.
inline std::optional<int64_t> Probed(const NodeAttrs& attrs) {
  const auto text = attrs.dict.find(kProbed);
  return text == attrs.dict.end() ? std::nullopt : ParseInteger(text->second);
}

}  // namespace opreg

#endif  // OPREG_GRAPH_SHAPE_PROBE_H_
