#ifndef OPREG_RUNTIME_SEGMENT_H_
#define OPREG_RUNTIME_SEGMENT_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/hash_map.h"
#include "compiler/bind_kernel.h"
#include "compiler/partition.h"

namespace opreg {

// A graph with static shapes as a list of kernel calls over one arena, and a second on a GPU. It
// owns its kernels and constants but no working memory, so any number of threads can run it at
// once. Immutable and thread-safe.
class Segment {
 public:
  // Where a tensor lies.
  struct Operand {
    enum Space { kArena, kInput, kConstant, kGpuArena, kGpuConstant };
    Space space;
    int64_t at;       // An offset, or an index into the inputs or the constants.
    int output = -1;  // The output of the graph that it is, if a frame may place it elsewhere.
  };
  struct Step {
    std::shared_ptr<const NodeAttrs> attrs;
    BoundKernel kernel;
    double flops = 0;
    std::vector<Shape> input_shapes = {};
    std::vector<Shape> output_shapes = {};
    std::vector<Operand> inputs = {};
    std::vector<Operand> outputs = {};
    int64_t scratch_offset = 0;
  };

  // The memory of one run, which belongs to the caller.
  struct Frame {
    std::span<const void* const> inputs;  // Never written.
    std::byte* arena = nullptr;           // Of arena_bytes(), aligned.
    Lanes threads = {};                   // With thread_scratch_bytes() for each.
    RandomSequence* random = nullptr;
    const RunObserver* observer = nullptr;
    // Where the outputs should be computed; null or none for the arena. One that no step writes,
    // or that repeats another, does not get there: see Output.
    std::span<void* const> outputs = {};
    std::byte* gpu_arena = nullptr;  // Of gpu_arena_bytes().
    Stream* stream = nullptr;        // Its device is in use.
  };

  // `graph` must have been through the passes. `input_index` is asked once for each variable that
  // is not constant, and tells where a frame has it.
  Segment(const Graph& graph, const PassContext& context, FunctionRef<int64_t(ValueId)> input_index,
          std::optional<DeferredGraph> rest = std::nullopt);

  Digest id() const { return id_; }
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Value>& outputs() const { return outputs_; }  // Their shapes and dtypes.
  // What the next segment is compiled from. Its inputs are the outputs of this one.
  const std::optional<DeferredGraph>& rest() const { return rest_; }

  int64_t arena_bytes() const { return arena_bytes_; }
  int64_t gpu_arena_bytes() const { return gpu_arena_bytes_; }
  int64_t thread_scratch_bytes() const { return thread_scratch_bytes_; }
  // The memory that it keeps alive: weights as they were loaded, folded or packed.
  HashSet<const Constant*> ListConstants() const;

  // Whether a kernel on the host reads that input, or reads or writes that output. If not, a frame
  // may have it in the GPU's memory.
  bool HostUsesInput(int64_t index) const { return host_inputs_.contains(index); }
  bool HostUsesOutput(int64_t index) const { return host_outputs_.contains(index); }

  // Allocates nothing and takes no lock. A kernel's Error gets the node's name in front.
  void Run(const Step& step, const Frame& frame) const;

  // The elements of an output, after all steps have run.
  const void* Output(size_t index, const Frame& frame) const {
    return Resolve(output_operands_[index], frame);
  }

 private:
  const void* Resolve(const Operand& operand, const Frame& frame) const;
  static void* ResolveComputed(const Operand& operand, const Frame& frame);
  void BorrowConstants(const Step& step);
  void Borrow(const Operand& operand);
  void UploadConstants(const PassContext& context, Step& step);
  void NoteHostUses(const Step& step);

  const Digest id_ = Digest::Unique();
  const std::vector<Value> outputs_;
  const std::optional<DeferredGraph> rest_;
  std::vector<ConstantPtr> constants_;
  std::vector<std::shared_ptr<const std::byte>> elements_;  // Of those that the host reads.
  std::vector<GpuConstantPtr> gpu_constants_;
  std::vector<Step> steps_;
  std::vector<Operand> output_operands_;
  HashSet<int64_t> host_inputs_;
  HashSet<int64_t> host_outputs_;
  int64_t table_offset_ = 0;  // Where the arena holds the current step's pointers.
  int64_t arena_bytes_ = 0;
  int64_t gpu_arena_bytes_ = 0;
  int64_t thread_scratch_bytes_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_SEGMENT_H_
