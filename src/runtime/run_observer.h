#ifndef OPREG_RUNTIME_RUN_OBSERVER_H_
#define OPREG_RUNTIME_RUN_OBSERVER_H_

#include <chrono>

#include "opreg/model.h"
#include "runtime/segment.h"

namespace opreg {

StepInfo DescribeStep(const Segment::Step& step);

// Carries out the options of one run: ends it when it is cancelled or late, and times its steps.
// Thread-compatible.
class RunObserver {
 public:
  // Throws Error if the options are invalid, or if it is too late to begin.
  explicit RunObserver(const RunOptions& options);

  // Throws Cancelled or DeadlineExceeded. A subgraph asks before each of its runs, with no step,
  // so that a long loop can be ended too.
  void Check(const Segment::Step* step = nullptr) const;

  bool times_steps() const { return options_.steps != nullptr; }
  std::optional<void*> callers_stream() const { return callers_stream_; }

  void BeforeStep(const Segment::Step& step);
  void AfterStep(const Segment::Step& step, Stream* stream);  // Waits for the GPU if it must.

 private:
  using Clock = std::chrono::steady_clock;

  bool is_late() const {
    return options_.deadline != Clock::time_point::max() && Clock::now() >= options_.deadline;
  }

  const RunOptions& options_;
  std::vector<StepInfo>* infos_ = nullptr;
  std::optional<void*> callers_stream_;
  Clock::time_point start_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_RUN_OBSERVER_H_
