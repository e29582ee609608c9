// Reads MXNet's symbol JSON, of any version from 0.8 on.
#ifndef OPREG_FORMAT_SYMBOL_H_
#define OPREG_FORMAT_SYMBOL_H_

#include <string>
#include <string_view>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// The graph holds what the file's heads depend on, in depth-first order. Its variables have the
// shapes and dtypes that the file declares for them, if any. Throws Error.
Graph ReadSymbol(std::string_view json, const Snapshot& registry);

// The parsed attributes of a node that ReadSymbol would refuse. Such a node has no operator.
struct UnsupportedNode {
  std::string op;
  std::string reason;  // Empty if the operator is not registered.
};

// For tools that report on a model: keeps unsupported nodes, and throws only for a broken file.
Graph ReadSymbolLeniently(std::string_view json, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_FORMAT_SYMBOL_H_
