// Reads MXNet's symbol JSON, of any version from 0.8 on.
#ifndef OPREG_FORMAT_SYMBOL_H_
#define OPREG_FORMAT_SYMBOL_H_

#include <map>
#include <string>
#include <string_view>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// The parsed attributes of a node that cannot run. Such a node has no operator.
struct UnsupportedNode {
  std::string op;
  std::string reason;  // Empty if the operator is not registered.
};

// What a file says of a variable or a node. A graph keeps only what it needs to run.
struct Spelling {
  std::string op;  // "null" for a variable.
  AttrDict dict;
};
using Spellings = std::map<ValueId, Spelling>;  // By the variable, or the node's first output.

// A variable, with the shape and the dtype that its attributes declare. Throws Error.
Value ReadVariable(std::string name, const AttrDict& dict, bool numpy_shapes);

// The graph holds what the file's heads depend on, in depth-first order. Its variables have the
// shapes and dtypes that the file declares for them, if any. Unsupported nodes are kept, since the
// outputs that are wanted may not need them. Throws Error for a broken file.
Graph ReadSymbolLeniently(std::string_view json, const Snapshot& registry,
                          Spellings* spellings = nullptr);

// Throws Error if there are unsupported nodes, and names all operators that are not registered.
void RequireSupported(const Graph& graph, const Snapshot& registry);

// The two together.
Graph ReadSymbol(std::string_view json, const Snapshot& registry);

}  // namespace opreg

#endif  // OPREG_FORMAT_SYMBOL_H_
