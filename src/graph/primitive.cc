#include "opreg/primitive.h"

#include <algorithm>

#include "opreg/registry.h"

namespace opreg::internal {

std::string PrimitiveGroup(std::string_view kind, std::string_view algorithm) {
  return Str("primitive ", kind, algorithm.empty() ? "" : ": ", algorithm);
}

std::any DescriptorOf(const NodeView& node, std::string_view kind) {
  const Op* op = node.attrs().op;
  const PrimitiveRule* rule = op->registry().snapshot().Find(op, kPrimitive);
  const auto is_empty = [&](ValueId id) { return node.graph().values[id].shape.size() == 0; };
  if (rule == nullptr || rule->kind() != kind ||
      std::ranges::any_of(node.node().inputs, is_empty) ||
      std::ranges::any_of(node.node().outputs, is_empty)) {
    return {};
  }
  return (*rule)(node);
}

}  // namespace opreg::internal
