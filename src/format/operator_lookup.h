// Finds the operators that a symbol file names.
//
// A `Custom` node stands for code that MXNet called back in Python. Its attribute op_type says
// which, and a plug-in can name an operator to take its place (kCustomOpTypes). Unless one does,
// Faster R-CNN's "proposal" becomes _contrib_Proposal.
#ifndef OPREG_FORMAT_OPERATOR_LOOKUP_H_
#define OPREG_FORMAT_OPERATOR_LOOKUP_H_

#include <map>
#include <string>
#include <string_view>

#include "opreg/registry.h"

namespace opreg {

bool IsCustomNode(std::string_view op);

// Sets the operator of a Custom node, and takes op_type from its attributes. `version` is the
// file's. Throws Error.
void ResolveCustomNode(NodeAttrs& attrs, const Snapshot& registry, int64_t version);

// Gathers what a graph needs and nobody supplies, so that one error can name it all.
// Thread-compatible.
class MissingOperators {
 public:
  explicit MissingOperators(const Snapshot& registry) : registry_(registry) {}

  void CheckOperator(std::string_view op, std::string_view node);
  void CheckCustomNode(const AttrDict& dict, std::string_view node);

  // Throws Error if a check has found something.
  void RequireNone() const;

 private:
  Snapshot registry_;
  // From each missing name to the first node that has it.
  std::map<std::string, std::string> operators_;
  std::map<std::string, std::string> op_types_;
};

}  // namespace opreg

#endif  // OPREG_FORMAT_OPERATOR_LOOKUP_H_
