#ifndef OPREG_RUNTIME_WORKSPACE_H_
#define OPREG_RUNTIME_WORKSPACE_H_

#include <memory>
#include <span>
#include <vector>

#include "base/random_source.h"
#include "runtime/gpu_workspace.h"
#include "runtime/plan.h"
#include "runtime/working_memory.h"

namespace opreg {

// Runs plans, one at a time, in memory that it keeps from one to the next. Every API ends here.
// A call that throws leaves it usable. Thread-compatible.
class Workspace {
 public:
  // Memory of the caller's, aligned for one element: on the host, or on the plan's GPU.
  struct Input {
    const void* data = nullptr;
    bool is_on_gpu = false;
  };
  struct Output {
    void* data = nullptr;  // If null, the output stays in the workspace.
    bool is_on_gpu = false;
    // It is not written unless the output turns out to have these.
    Shape shape = {};
    DType dtype = DType::kUnknown;
  };
  struct Call {
    std::span<const Input> inputs;         // In the order of Plan::input_names.
    std::span<const Output> outputs = {};  // For the first outputs. They overlap nothing.
    int threads = 0;                       // Lowers the limit of the process, if it is positive.
    Supervisor* supervisor = nullptr;
    RandomSequence random = {};
  };

  // `account` may be null, and otherwise must outlive the workspace.
  explicit Workspace(MemoryAccount* account = nullptr) : account_(account), sequel_(account) {}

  // All plans of one workspace are for the same device. Earlier results are lost.
  void SetPlan(std::shared_ptr<const Plan> plan);
  const Plan* plan() const { return plan_.get(); }

  // Takes now what Run would take on the GPU of the plan, so that a lack of memory shows early.
  void ReserveOnGpu();

  // Runs on the calling thread. Allocates nothing unless the plan or a shape has changed.
  void Run(const Call& call);

  // One of the plan's results, after Run has succeeded. The elements are on the host, unless the
  // call placed them elsewhere.
  const Value& Describe(size_t result) const;
  const void* Elements(size_t result) const;

 private:
  void RunOnGpu(const Call& call);
  void AdmitGpuMemory(const Call& call);
  void RunSteps(const Call& call);
  void Deliver(std::span<const Output> outputs) const;

  MemoryAccount* account_;
  std::shared_ptr<const Plan> plan_;
  WorkingMemory arena_;
  WorkingMemory lane_scratch_;
  SequelRunner sequel_;
  std::unique_ptr<GpuWorkspace> gpu_;
  std::vector<WorkingMemory> fetched_inputs_;  // Of those on the GPU that the host reads.

  // Of the last run.
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  RandomSequence random_;
  Program::Frame frame_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_WORKSPACE_H_
