// What follows a plan's program if some shapes depend on the data: further programs, called stages,
// each compiled for the shapes that the one before it found.
#ifndef OPREG_RUNTIME_SEQUEL_H_
#define OPREG_RUNTIME_SEQUEL_H_

#include <memory>
#include <optional>
#include <vector>

#include "base/shared_cache.h"
#include "compiler/cut_stage.h"
#include "runtime/idle_programs.h"
#include "runtime/program.h"
#include "runtime/working_memory.h"

namespace opreg {

// The stages of one plan. Thread-safe.
class Sequel {
 public:
  static constexpr size_t kMostStages = 64;  // One after another.

  // The constant cache of `context` must outlive every run, and so must `idle` unless it is null.
  Sequel(Remainder remainder, const PassContext& context, IdlePrograms* idle)
      : first_(std::move(remainder)), context_(context), idle_(idle) {}

 private:
  friend class SequelRunner;

  struct Stage {
    Program program;
    std::vector<size_t> sources;  // For each input, an output of the stage before.
    std::vector<Value> outputs;
    std::optional<Remainder> remainder;
  };

  // `key` stands for what all probes so far have yielded, and `probed` is the latest of that.
  std::shared_ptr<const Stage> GetStage(const Remainder& remainder, Digest key,
                                        const std::vector<int64_t>& probed) const;
  Stage Compile(const Remainder& remainder, const std::vector<int64_t>& probed) const;

  const Remainder first_;
  const PassContext context_;
  IdlePrograms* const idle_;
  mutable SharedCache stages_;
};

// One workspace's memory for the stages of one plan. While the shapes stay as they were in the last
// run, it allocates nothing and takes no lock. Thread-compatible.
class SequelRunner {
 public:
  explicit SequelRunner(MemoryAccount* account) : account_(account) {}

  // Goes on from `first`, which has just run in `frame`. Throws Error.
  void Run(const Sequel& sequel, const Program& first, const Program::Frame& frame);

  // The results of the plan, after Run. They may lie in the first frame.
  const Value& Describe(size_t result) const { return slots_[last_].stage->outputs.at(result); }
  const void* Elements(size_t result) const;

 private:
  struct Slot {
    Digest key;
    std::shared_ptr<const Sequel::Stage> stage;
    std::vector<int64_t> probed;
    std::vector<const void*> inputs;
    WorkingMemory arena;
    WorkingMemory lane_scratch;
    Program::Frame frame;
  };

  void RunStage(Slot& slot, const Program& before, const Program::Frame& frame) const;

  MemoryAccount* account_;
  std::vector<Slot> slots_;
  size_t last_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_SEQUEL_H_
