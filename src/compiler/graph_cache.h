// Most of compiling a plan is rewriting the graph, and most rewriting comes out the same at any
// batch size or image size. So the optimised graph is cached, and a plan for another size starts
// from it by inferring the shapes again.
#ifndef OPREG_COMPILER_GRAPH_CACHE_H_
#define OPREG_COMPILER_GRAPH_CACHE_H_

#include <memory>

#include "opreg/pass.h"

namespace opreg {

// Gives the result of Optimize. `origin` stands for the graph, but for the extents of its inputs.
// Returns the cached graph, which is found again while anyone holds it, or null.
std::shared_ptr<const Graph> OptimizeOrReuse(Graph& graph, const PassContext& context,
                                             Digest origin);

}  // namespace opreg

#endif  // OPREG_COMPILER_GRAPH_CACHE_H_
