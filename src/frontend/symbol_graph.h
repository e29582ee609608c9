// Between symbols and graphs, and what only a graph can tell of a symbol. Failures throw Error.
#ifndef OPREG_FRONTEND_SYMBOL_GRAPH_H_
#define OPREG_FRONTEND_SYMBOL_GRAPH_H_

#include <string>
#include <string_view>
#include <vector>

#include "frontend/symbol.h"

namespace opreg::frontend {

// A symbol as a graph, whose variables have what their attributes declare. Thread-compatible.
struct SymbolGraph {
  // MXNet's numbers for the kinds of variables.
  enum Kind { kAll = 0, kArguments = 1, kAuxiliaryStates = 2 };

  SymbolGraph(const Symbol& symbol, bool numpy_shapes);

  std::vector<size_t> List(Kind kind) const;  // Indices into graph.variables.
  Value& variable(size_t index) { return graph.values[graph.variables[index]]; }
  const Value& variable(size_t index) const { return graph.values[graph.variables[index]]; }

  // Sets what `known` knows, in place of what was declared. They go by their names, or if they have
  // none by their positions among the arguments.
  void Declare(const std::vector<Value>& known);

  Graph graph;
  std::vector<bool> is_auxiliary;  // For each variable.
  Spellings spellings;
};

// Unsupported nodes are kept, since the outputs that are wanted may not need them.
Symbol SymbolFromJson(std::string_view json, bool numpy_shapes);
std::string ToJson(const Symbol& symbol, bool numpy_shapes);

// A listing for people.
std::string Print(const Symbol& symbol);

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_SYMBOL_GRAPH_H_
