#ifndef OPREG_CAPI_PREDICTOR_H_
#define OPREG_CAPI_PREDICTOR_H_

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/execution_context.h"
#include "runtime/loaded_model.h"

namespace opreg {

// What the predict API adds to an execution context: inputs that are set one by one and kept, and
// weights that can be replaced. A call that throws leaves it usable. Thread-compatible.
class Predictor {
 public:
  // It keeps the kernels that the registry has now, whatever is registered later.
  Predictor(std::shared_ptr<const LoadedModel> model, PlanRequest request);

  // A predictor for other input shapes. It starts with this one's weights, and with those inputs
  // whose number of elements stays the same.
  Predictor Reshaped(ByName<Shape> shapes) const;

  // That of the last Forward, which withholds what depends on variables that were never set.
  const Plan& plan() const { return context_.plan() != nullptr ? *context_.plan() : *plan_; }

  // Copies `count` elements, in the variable's own dtype.
  //
  // A weight can be set too. The first time it is built into a private plan, folded and packed like
  // the others. Set again, it is taken for state that changes with every request, and is from then
  // on read in place. Either way the next Forward compiles.
  void SetInput(std::string_view name, const void* elements, int64_t count);

  // Whether every inner value is one of the plan's results.
  void Monitor(bool monitor);

  // Outputs that depend on a variable without a value are left out. If that is all of them, it
  // throws Error and names those variables.
  void Forward();

  // One of the plan's results, as of the last Forward. Describe gives no elements, and leaves open
  // what depends on the data until a Forward has succeeded. Both throw Error for a withheld output.
  TensorView Describe(size_t result) const;
  TensorView Read(size_t result) const;

 private:
  std::shared_ptr<const Plan> PlanAsMuchAsFits();
  const Variable& FindVariable(std::string_view name) const;
  std::shared_ptr<const Plan> LeaveOutAbsent(std::shared_ptr<const Plan> whole) const;
  void Prepare();

  std::shared_ptr<const LoadedModel> model_;
  std::shared_ptr<const void> lease_;
  Snapshot registry_;
  PlanRequest request_;
  std::shared_ptr<const Plan> plan_;  // For when all variables have been set.
  ByName<Buffer> inputs_;             // Those that have been.
  Buffer zeros_;                      // For labels that a monitor wants to see.

  RandomSource random_;
  ExecutionContext context_;
  bool is_prepared_ = false;  // The plan matches the request, and the context the plan.
  bool has_results_ = false;
};

}  // namespace opreg

#endif  // OPREG_CAPI_PREDICTOR_H_
