// A `Custom` node stands for code that MXNet called back in Python. Its attribute op_type says
// which, and a plug-in can name an operator to take its place (kCustomOpTypes).
#ifndef OPREG_FORMAT_CUSTOM_NODE_H_
#define OPREG_FORMAT_CUSTOM_NODE_H_

#include <map>
#include <string>
#include <string_view>

#include "opreg/registry.h"

namespace opreg {

bool IsCustomNode(std::string_view op);

// Sets the operator of a Custom node, and takes op_type from its attributes. Throws Error.
void ResolveCustomNode(NodeAttrs& attrs, const Snapshot& registry);

// Gathers the op_types of a graph that nobody supplies, so that one error can name them all.
// Thread-compatible.
class MissingOpTypes {
 public:
  explicit MissingOpTypes(const Snapshot& registry) : registry_(registry) {}

  void Check(const AttrDict& dict, std::string_view node);
  std::string Complaint() const;  // Empty if none is missing.

 private:
  Snapshot registry_;
  std::map<std::string, std::string> first_nodes_;
};

}  // namespace opreg

#endif  // OPREG_FORMAT_CUSTOM_NODE_H_
