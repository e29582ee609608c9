#include "opreg/op_attrs.h"

namespace opreg {
namespace {

Names Listed(const Snapshot& registry, AttrKey<FNames> key, const NodeAttrs& attrs) {
  const FNames* list = registry.Find(attrs.op, key);
  return list == nullptr ? Names() : (*list)(attrs);
}

}  // namespace

std::string InputName(const Snapshot& registry, const NodeAttrs& attrs, int index) {
  const Names names = Listed(registry, kListInputNames, attrs);
  if (index < std::ssize(names)) return names[index];
  return registry.NumInputs(attrs.op) == 1 ? "data" : Str("arg", index);
}

Names OutputNames(const Snapshot& registry, const Node& node) {
  Names names = Listed(registry, kListOutputNames, *node.attrs);
  if (names.empty() && node.outputs.size() == 1) return {"output"};
  while (names.size() < node.outputs.size()) names.push_back(Str("output", names.size()));
  names.resize(node.outputs.size());
  return names;
}

std::vector<int> Indices(const Snapshot& registry, AttrKey<FIndices> key, const NodeAttrs& attrs) {
  const FIndices* list = registry.Find(attrs.op, key);
  if (list == nullptr) return {};
  std::vector<int> indices = (*list)(attrs);
  // An operator may list an optional input that this node does not have.
  const int64_t count = registry.NumInputs(attrs);
  std::erase_if(indices, [&](int index) { return index < 0 || index >= count; });
  return indices;
}

bool Holds(const Snapshot& registry, AttrKey<FNodeTest> key, const NodeView& node) {
  const FNodeTest* test = registry.Find(node.attrs().op, key);
  return test != nullptr && (*test)(node);
}

}  // namespace opreg
