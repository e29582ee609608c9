#ifndef OPREG_API_RUNNER_H_
#define OPREG_API_RUNNER_H_

#include <span>
#include <vector>

#include "opreg/model.h"
#include "runtime/workspace.h"

namespace opreg {

class Replica;

// Takes a caller's tensors through a workspace: checks them, finds the plan for their shapes, and
// watches the run. A call that throws leaves it usable. Thread-compatible.
class Runner {
 public:
  explicit Runner(Replica& replica);  // Which must outlive it.

  // A run is Bind and then Run.
  void Bind(std::span<const TensorView> inputs, const RunOptions& options, RandomSequence random);
  void Run(std::span<const MutableTensorView> outputs, const RunOptions& options);

  // Run, for all outputs, in memory that `allocate` gives. It is called once, with their shapes
  // and dtypes: before the run if those are known by then, and otherwise after it.
  using Allocator = FunctionRef<std::span<const MutableTensorView>(std::span<const Value>)>;
  void RunAll(Allocator allocate, const RunOptions& options);

 private:
  void Replan();
  void CheckMemory(const char* noun, std::string_view name, const TensorView& tensor) const;
  void PlaceOutputs(std::span<const MutableTensorView> outputs);
  void CheckOutput(size_t index, const Value& result) const;

  Replica& replica_;
  Workspace workspace_;
  bool has_run_ = false;               // The workspace may hold memory.
  std::vector<Shape> planned_shapes_;  // For each variable, if the workspace has a plan.
  std::vector<size_t> sources_;        // For each input of the plan, its variable.

  // Of the current run. They are kept so that the next one allocates nothing.
  RandomSequence random_;
  std::vector<Shape> shapes_;        // For each variable,
  std::vector<TensorView> given_;    // as are these.
  std::vector<TensorView> targets_;  // For each output. Without a dtype if it is not wanted.
  std::vector<Workspace::Input> inputs_;
  std::vector<Workspace::Output> outputs_;
  std::vector<Value> results_;
};

}  // namespace opreg

#endif  // OPREG_API_RUNNER_H_
