// opreg ops: what the registry knows about operators.
#ifndef OPREG_CLI_OPS_H_
#define OPREG_CLI_OPS_H_

#include <string>
#include <vector>

#include "opreg/op_attrs.h"

namespace opreg::cli {

struct OpReference {
  struct Implementation {
    std::string device;
    std::string name;
    Provenance provenance;
    std::string lowered_to;  // The operator that has the kernel, if that is another one.
  };
  struct Attribute {
    std::string key;
    std::vector<Provenance> settings;  // The one in force, then those that it shadows.
  };

  std::string name;
  Names aliases;
  std::string description;
  Names inputs;  // A name that ends in "..." stands for any number.
  std::vector<Argument> parameters;
  std::vector<Implementation>
      kernels;  // Those after lowering, then its own, each in the order in which they are asked.
  std::vector<Attribute> attributes;
};

// The operator with this name or alias; or all of them, sorted, if it is empty. Throws Error.
std::vector<OpReference> ListOperators(const std::string& name);

std::string ToText(const OpReference& op);
std::string ToText(const std::vector<OpReference>& ops);  // One line each.

// docs/operators.md. It changes only with what users can see, not when code moves within a file.
std::string ToMarkdown(const std::vector<OpReference>& ops);

}  // namespace opreg::cli

#endif  // OPREG_CLI_OPS_H_
