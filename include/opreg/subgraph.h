// How an operator infers through, compiles and runs a graph of its own, such as the body of a loop.
// A node has its subgraphs in NodeAttrs::subgraphs. Their variables are their inputs, by position;
// what those declare counts for nothing.
//
//   Kernel BuildCall(KernelSetup& setup) {
//     const auto body = setup.Compile({*setup.attrs().subgraphs[0], {0}, {setup.in(0)}});
//     return [body](const KernelCall& call) {
//       body->Run(call, call.inputs);
//       std::memcpy(call.out(), body->Output(call, 0), body->outputs()[0].bytes());
//     };
//   }
#ifndef OPREG_SUBGRAPH_H_
#define OPREG_SUBGRAPH_H_

#include <span>
#include <vector>

#include "opreg/kernel.h"
#include "opreg/params.h"

namespace opreg {

// Adds what the rules of `subgraph` can tell about the shapes, or the dtypes, around it. Variable i
// stands for inputs[sources[i]]. Throws Error if they contradict each other.
template <typename T>
OPREG_API void InferSubgraph(const Snapshot& registry, const Graph& subgraph, const Ints& sources,
                             std::vector<T>& inputs, std::vector<T>& outputs);

// What KernelSetup::Compile takes. Thread-compatible.
struct Subgraph {
  const Graph& graph;
  Ints sources;                           // Variable i stands for inputs[sources[i]].
  std::vector<Value> inputs;              // Those that are constant are folded and packed at once.
  std::vector<Shape> output_shapes = {};  // What is known of the leading outputs.
};

// A subgraph that was compiled like the plan around it. It works in the scratch memory of the
// kernel that asked for it. Immutable and thread-safe.
class CompiledSubgraph {
 public:
  virtual const std::vector<Value>& outputs() const = 0;  // Their shapes and dtypes.

  // `inputs` are the elements of Subgraph::inputs, each aligned. Allocates nothing. Throws if the
  // run has been cancelled or is late.
  virtual void Run(const KernelCall& call, std::span<const void* const> inputs) const = 0;

  // The elements of an output, which last until the next Run.
  virtual const void* Output(const KernelCall& call, size_t index) const = 0;

 protected:
  ~CompiledSubgraph() = default;
};

}  // namespace opreg

#endif  // OPREG_SUBGRAPH_H_
