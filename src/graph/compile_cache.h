#ifndef OPREG_GRAPH_COMPILE_CACHE_H_
#define OPREG_GRAPH_COMPILE_CACHE_H_

#include <vector>

#include "base/cache.h"
#include "opreg/graph.h"

namespace opreg {

// What the plans of one model share, for as long as one of them holds it. Thread-safe.
struct CompileCache {
  Cache<Constant> packed;
  Cache<std::vector<Constant>> folded;  // The outputs of a node.
  Cache<std::byte> on_gpus;
  Cache<Graph> optimized;  // See compiler/graph_cache.h.
};

}  // namespace opreg

#endif  // OPREG_GRAPH_COMPILE_CACHE_H_
