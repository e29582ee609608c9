#ifndef OPREG_RUNTIME_SESSION_H_
#define OPREG_RUNTIME_SESSION_H_

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/model.h"
#include "runtime/plan.h"

namespace opreg {

// One caller's inputs, working memory and outputs. Sessions share models and plans, which never
// change, and nothing else. A call that throws leaves the session usable. Thread-compatible.
class Session {
 public:
  // It keeps the kernels that the registry has now, whatever is registered later.
  Session(std::shared_ptr<const Model> model, PlanRequest request);

  // A session for other input shapes. It starts with this one's weights, and with those inputs
  // whose number of elements stays the same.
  Session Reshaped(ByName<Shape> shapes) const;

  const Plan& plan() const { return *plan_; }

  // Copies `count` elements, in the variable's own dtype.
  //
  // A weight can be set too. The first time it is built into a private plan, folded and packed like
  // the others. Set again, it is taken for state that changes with every request, and is from then
  // on read in place. Either way the next Forward compiles.
  void SetInput(std::string_view name, const void* elements, int64_t count);

  // Whether Forward keeps every inner value; see Plan::observations.
  void Observe(bool observe);

  // Runs on the calling thread. Throws Error, naming them all, if any variables have no value.
  void Forward();

  // The shape and dtype of one of the plan's results, and its elements as of the last Forward.
  // What depends on the data is unknown until a Forward has succeeded.
  const Value& Describe(size_t result) const;
  const void* Elements(size_t result) const;

 private:
  // The plan that ran last, or will run next, with the memory for it.
  struct Workspace {
    std::vector<const void*> inputs;
    Buffer arena;
    Buffer lane_scratch;
    int lanes = 0;
    SequelRunner sequel;
  };

  const Plan::Variable& FindVariable(std::string_view name) const;
  void RequireValues(const Plan& plan) const;
  void Prepare();
  Program::Frame MakeFrame() const;

  std::shared_ptr<const Model> model_;
  Snapshot registry_;
  PlanRequest request_;
  std::shared_ptr<const Plan> plan_;
  ByName<Buffer> inputs_;  // Those that have been set.

  mutable Workspace workspace_;
  bool is_prepared_ = false;  // The plan matches the request, and the workspace the plan.
  bool has_results_ = false;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_SESSION_H_
