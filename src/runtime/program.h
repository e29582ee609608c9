#ifndef OPREG_RUNTIME_PROGRAM_H_
#define OPREG_RUNTIME_PROGRAM_H_

#include <memory>
#include <span>
#include <vector>

#include "compiler/bind_kernel.h"
#include "opreg/pass.h"

namespace opreg {

class GpuWorkspace;
class Supervisor;

// A finished graph as a list of kernel calls over one arena, and a second on a GPU. It owns its
// kernels and constants but no working memory, so any number of threads can run it at once.
// Immutable and thread-safe.
class Program {
 public:
  // Where a tensor lies.
  struct Operand {
    enum Space { kArena, kInput, kConstant, kGpuArena, kGpuConstant };
    Space space;
    int64_t at;       // An offset, or an index into the inputs or the constants.
    int output = -1;  // The output of the graph that it is, if a frame may place it elsewhere.
  };
  // What a step computes, for reports.
  struct Summary {
    std::vector<Shape> inputs;
    std::vector<Shape> outputs;
    double flops = 0;
  };
  struct Step {
    std::shared_ptr<const NodeAttrs> attrs;
    BoundKernel kernel;
    Summary summary;
    std::vector<Operand> inputs = {};
    std::vector<Operand> outputs = {};
    int64_t scratch_offset = 0;
  };

  // The memory of one run, which belongs to the caller.
  struct Frame {
    std::span<const void* const> inputs;  // In the order of inputs(). Never written.
    std::byte* arena = nullptr;           // Of arena_bytes(), aligned.
    Lanes lanes;                          // With lane_scratch_bytes() for each.
    // Where the first outputs should be computed; null or none for the arena. One that no step
    // writes, or that repeats another, does not get there: see Output.
    std::span<void* const> outputs = {};
    Supervisor* supervisor = nullptr;
    RandomSequence* random = nullptr;
    GpuWorkspace* gpu = nullptr;  // In use, and with gpu_arena_bytes(), if the program is for one.
  };

  // `graph` must have been through the passes.
  Program(const Graph& graph, const PassContext& context);

  // The graph's variables that are not constant.
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<Step>& steps() const { return steps_; }
  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t gpu_arena_bytes() const { return gpu_arena_bytes_; }
  int64_t lane_scratch_bytes() const { return lane_scratch_bytes_; }
  // The memory that it keeps alive: weights as they were loaded, folded or packed.
  std::vector<const Constant*> ListConstants() const;

  // Whether a kernel on the host reads that input, or reads or writes that output. If not, a frame
  // may have it in the GPU's memory.
  bool HostUsesInput(size_t index) const { return host_uses_input_[index]; }
  bool HostUsesOutput(size_t index) const { return host_uses_output_[index]; }

  // Allocates nothing and takes no lock. A kernel's Error gets the node's name in front.
  void Run(const Frame& frame) const;
  void RunStep(const Step& step, const Frame& frame) const;

  // The elements of an output of the graph, after Run.
  const void* Output(size_t index, const Frame& frame) const {
    return Resolve(outputs_[index], frame);
  }

 private:
  const void* Resolve(const Operand& operand, const Frame& frame) const;
  static void* ResolveComputed(const Operand& operand, const Frame& frame);
  void UploadConstants(const PassContext& context, Step& step);
  void NoteHostUses();

  std::vector<ValueId> inputs_;
  std::vector<ConstantPtr> constants_;
  std::vector<GpuConstantPtr> gpu_constants_;
  std::vector<Step> steps_;
  std::vector<Operand> outputs_;
  std::vector<bool> host_uses_input_;
  std::vector<bool> host_uses_output_;
  int64_t table_offset_ = 0;  // Where the arena holds the current step's pointers.
  int64_t arena_bytes_ = 0;
  int64_t gpu_arena_bytes_ = 0;
  int64_t lane_scratch_bytes_ = 0;
};

// Watches a run, on the thread that runs it, and may end it by throwing. What is thrown inside a
// subgraph gets its node's name in front if it is an Error, so throw something else.
class Supervisor {
 public:
  virtual void BeforeStep(const Program::Step& step) = 0;
  virtual void AfterStep(const Program::Step& step) = 0;
  // Before each run of a subgraph, so that a long loop can be ended too.
  virtual void BeforeSubgraph() {}
  // Whether a step on a GPU must be done by AfterStep, and not only queued. That is much slower.
  virtual bool TimesSteps() const { return false; }

  // Of the innermost run on this thread that has one, or null. Kernels have no other way to it.
  static Supervisor* Current();

 protected:
  ~Supervisor() = default;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_PROGRAM_H_
