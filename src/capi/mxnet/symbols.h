#ifndef OPREG_CAPI_MXNET_SYMBOLS_H_
#define OPREG_CAPI_MXNET_SYMBOLS_H_

#include "capi/mxnet/boundary.h"
#include "frontend/symbol_graph.h"

namespace opreg::capi {

using frontend::Symbol;
using frontend::SymbolGraph;

struct SymbolObject final : Shared<Symbol> {
  static constexpr const char* kNoun = "a symbol";
  using Shared::Shared;
};

inline Symbol ReadSymbolHandle(void* handle) { return Read<SymbolObject>(handle); }

inline SymbolGraph ReadSymbolGraph(void* handle) {
  return {ReadSymbolHandle(handle), CurrentMode().numpy_shapes};
}

}  // namespace opreg::capi

#endif  // OPREG_CAPI_MXNET_SYMBOLS_H_
