#ifndef OPREG_RUNTIME_EXECUTION_CONTEXT_H_
#define OPREG_RUNTIME_EXECUTION_CONTEXT_H_

#include <memory>
#include <span>
#include <vector>

#include "base/random_source.h"
#include "opreg/model.h"
#include "runtime/plan.h"
#include "runtime/replayer.h"
#include "runtime/working_memory.h"

namespace opreg {

std::vector<TensorInfo> InfosOf(std::span<const TensorView> tensors);

// One caller's memory and stream, in which plans run, one at a time. Every API is a layer over
// this. A call that throws leaves it usable. Thread-compatible.
class ExecutionContext {
 public:
  struct Call {
    // By name or by position. An output that is not here stays in the context.
    std::span<const MutableTensorView> outputs;
    const RunOptions& options;
    RandomSequence random;
  };

  // `account` may be null, and otherwise must outlive the context. `threads` lowers the limit of
  // the process, if it is positive.
  explicit ExecutionContext(MemoryAccount* account = nullptr, int threads = 0)
      : account_(account), threads_(threads) {}

  // Runs `plan` from now on, on tensors like `inputs`, which are named after their variables. All
  // plans of one context are for the same device. Earlier inputs and results are lost.
  void SetPlan(std::shared_ptr<const Plan> plan, std::vector<TensorInfo> inputs);
  const Plan* plan() const { return plan_.get(); }

  // Takes the tensors for the next runs, in any order, unless the plan was set for others. One
  // without a name is for the variable at its place in `positions`. Allocates nothing.
  [[nodiscard]] bool Bind(std::span<const TensorView> inputs,
                          std::span<const TensorInfo> positions = {});

  // Takes now what a run of `plan` would take on its GPU, so that a lack of memory shows early.
  void ReserveOnGpu(const Plan& plan);

  // Computes on the calling thread. Allocates nothing unless the plan or a shape has changed.
  void Run(const Call& call);

  // Run, for all outputs, in the memory that `allocate` gives for them. It is called before the run
  // if their shapes are known by then, and otherwise after it.
  using Allocator = FunctionRef<std::span<const MutableTensorView>(std::span<const TensorInfo>)>;
  void RunAll(Call call, Allocator allocate);

  // One of the plan's results, after a run that succeeded. It is on the host, unless the call
  // placed it elsewhere.
  TensorView result(size_t index) const;

 private:
  // A segment of the plan, as this context last ran it.
  struct Slot {
    std::shared_ptr<const Segment> segment;
    Digest key;
    std::vector<const void*> inputs;
    WorkingMemory arena;
    Segment::Frame frame;
  };

  void CheckMemory(const char* noun, std::string_view name, const TensorView& tensor) const;
  void CheckOutput(size_t index, const Shape& shape, DType dtype) const;
  void BindOutputs(std::span<const MutableTensorView> outputs);
  void Execute(const Call& call, RunObserver& observer);
  void ExecuteOnGpu(const Call& call, RunObserver& observer);
  void FinishQueuedRun();
  std::byte* ReserveGpuArena(int64_t bytes, Device* gpu);
  void BindMemory();
  void RunSegments(const Call& call, RunObserver& observer);
  void PrepareNextSegment();
  void DeliverOutputs() const;

  MemoryAccount* account_;
  int threads_;

  std::shared_ptr<const Plan> plan_;
  std::vector<TensorInfo> expected_;
  std::vector<TensorView> inputs_;  // For each of those.
  std::vector<size_t> sources_;     // For each input of the plan, one of those.

  // They are kept from run to run, so that the next allocates nothing.
  std::vector<Slot> slots_;
  size_t current_ = 0;
  std::vector<int64_t> probed_;
  std::vector<MutableTensorView> targets_;  // For each output. Without a dtype if it stays here.
  std::vector<void*> placed_;               // Those that the first segment computes in place.
  std::vector<TensorInfo> found_;           // The outputs, where only a run tells their shapes.
  bool has_leftovers_ = false;              // Memory from earlier runs.
  WorkingMemory thread_scratch_;
  std::vector<WorkingMemory> fetched_;  // For each input on the GPU that the host reads.
  WorkingMemory gpu_arena_;             // Segments hand over through the host, so they share it.
  bool has_queued_run_ = false;         // That was left for the caller's stream to wait for.
  std::shared_ptr<Stream> stream_;      // After all memory, so that its work has ended by then.
  std::unique_ptr<Replayer> replayer_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_EXECUTION_CONTEXT_H_
