// How an operator infers through, compiles and runs a graph of its own, such as the body of a loop.
// The variables of a subgraph are its inputs, by position; what they declare counts for nothing.
// Operators see only this header. The runtime, which has the passes, implements it.
#ifndef OPREG_GRAPH_SUBGRAPH_H_
#define OPREG_GRAPH_SUBGRAPH_H_

#include <memory>
#include <span>
#include <vector>

#include "opreg/kernel.h"
#include "opreg/params.h"

namespace opreg {

class Program;

// Adds what the rules of `subgraph` can tell about the shapes, or the dtypes, around it. Variable i
// stands for inputs[sources[i]]. Throws Error if they contradict each other.
template <typename T>
void InferSubgraph(const Snapshot& registry, const Graph& subgraph, const Ints& sources,
                   std::vector<T>& inputs, std::vector<T>& outputs);

// A subgraph that is compiled like the plan around it, and works in the scratch memory of the
// kernel that holds it. Copies share the kernels. Immutable and thread-safe.
class Subprogram {
 public:
  // Variable i stands for inputs[sources[i]]. Inputs that are constant are folded and packed now.
  // `output_shapes` has what is known of the leading outputs. Throws Error.
  Subprogram(KernelSetup& setup, const Graph& subgraph, const Ints& sources,
             const std::vector<Value>& inputs, const std::vector<Shape>& output_shapes = {});

  // Shapes and dtypes.
  const std::vector<Value>& outputs() const { return outputs_; }

  // `inputs` are the elements of those given above, each aligned. Allocates nothing.
  void Run(const KernelCall& call, std::span<const void* const> inputs) const;

  // Valid until the next Run. It may be one of the inputs.
  const void* Output(const KernelCall& call, size_t index) const;

 private:
  std::shared_ptr<const Program> program_;
  Ints sources_;  // Of the program's inputs.
  std::vector<Value> outputs_;
  Scratch pointers_;
  Scratch arena_;
};

}  // namespace opreg

#endif  // OPREG_GRAPH_SUBGRAPH_H_
