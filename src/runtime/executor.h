#ifndef OPREG_RUNTIME_EXECUTOR_H_
#define OPREG_RUNTIME_EXECUTOR_H_

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/loaded_model.h"
#include "runtime/plan.h"
#include "runtime/workspace.h"

namespace opreg {

// A workspace with inputs of its own, which are set one by one as in MXNet's predict API. Executors
// share models and plans, which never change, and nothing else. A call that throws leaves the
// executor usable. Thread-compatible.
class Executor {
 public:
  // It keeps the kernels that the registry has now, whatever is registered later.
  Executor(std::shared_ptr<const LoadedModel> model, PlanRequest request);

  // An executor for other input shapes. It starts with this one's weights, and with those inputs
  // whose number of elements stays the same.
  Executor Reshaped(ByName<Shape> shapes) const;

  // That of the last Forward, which withholds what depends on variables that were never set.
  const Plan& plan() const { return workspace_.plan() != nullptr ? *workspace_.plan() : *plan_; }

  // Copies `count` elements, in the variable's own dtype.
  //
  // A weight can be set too. The first time it is built into a private plan, folded and packed like
  // the others. Set again, it is taken for state that changes with every request, and is from then
  // on read in place. Either way the next Forward compiles.
  void SetInput(std::string_view name, const void* elements, int64_t count);

  // Whether Forward keeps every inner value; see Plan::observations.
  void Observe(bool observe);

  // Runs on the calling thread. Outputs that depend on a variable without a value are left out.
  // If that is all of them, it throws Error and names those variables.
  void Forward(Supervisor* supervisor = nullptr);

  // The shape and dtype of one of the plan's results, and its elements as of the last Forward.
  // What depends on the data is unknown until a Forward has succeeded. These throw Error for an
  // output that is withheld.
  const Value& Describe(size_t result) const;
  const void* Elements(size_t result) const;

 private:
  std::shared_ptr<const Plan> PlanAsMuchAsFits();
  const Plan::Variable& FindVariable(std::string_view name) const;
  [[noreturn]] void FailForAbsent(const Plan& plan, const PlanRequest& request) const;
  std::shared_ptr<const Plan> LeaveOutAbsent(std::shared_ptr<const Plan> whole) const;
  void Prepare();

  std::shared_ptr<const LoadedModel> model_;
  std::shared_ptr<const LoadedModel::GpuLease> gpu_;
  Snapshot registry_;
  PlanRequest request_;
  std::shared_ptr<const Plan> plan_;  // For when all variables have been set.
  ByName<Buffer> inputs_;             // Those that have been.
  Buffer zeros_;                      // For labels that a monitor wants to see.

  RandomSource random_;
  Workspace workspace_;
  std::vector<Workspace::Input> arguments_;  // Into `inputs_`, in the order of the plan.
  bool is_prepared_ = false;  // The plan matches the request, and the workspace the plan.
  bool has_results_ = false;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_EXECUTOR_H_
