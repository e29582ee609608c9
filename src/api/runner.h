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

  // A run is Bind and then Run. The inputs may be views from the last ListOutputs.
  void Bind(std::span<const TensorView> inputs, const RunOptions& options);
  void Run(std::span<const MutableTensorView> outputs, const RunOptions& options);

  // Run, for when the caller has no memory to offer.
  std::vector<Tensor> RunIntoNewTensors(const RunOptions& options);

  // After a run that was given no outputs. They lie in the workspace until the next run.
  std::span<const TensorView> ListOutputs();

 private:
  void Replan();
  void CheckMemory(const char* noun, std::string_view name, const TensorView& tensor) const;
  void SaveFromOverwriting(size_t variable);
  void PlaceOutputs(std::span<const MutableTensorView> outputs);
  void CheckOutput(size_t index, const Value& result) const;

  Replica& replica_;
  Workspace workspace_;
  bool has_run_ = false;               // The workspace may hold memory.
  std::vector<Shape> planned_shapes_;  // For each variable, if the workspace has a plan.
  std::vector<size_t> sources_;        // For each input of the plan, its variable.

  // Of the current run. They are kept so that the next one allocates nothing.
  std::vector<Shape> shapes_;          // For each variable,
  std::vector<TensorView> given_;      // as are these
  std::vector<WorkingMemory> copies_;  // and these.
  std::vector<TensorView> targets_;    // For each output. Without a dtype if it is not wanted.
  std::vector<Workspace::Input> inputs_;
  std::vector<Workspace::Output> outputs_;
  std::vector<TensorView> listed_;
};

}  // namespace opreg

#endif  // OPREG_API_RUNNER_H_
