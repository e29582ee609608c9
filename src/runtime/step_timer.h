#ifndef OPREG_RUNTIME_STEP_TIMER_H_
#define OPREG_RUNTIME_STEP_TIMER_H_

#include <chrono>
#include <vector>

#include "runtime/program.h"

namespace opreg {

// Times the steps of the runs that it supervises. Thread-compatible.
class StepTimer final : public Supervisor {
 public:
  struct Entry {
    const Program::Step* step;  // Lives until the workspace's next run, or as long as its program.
    std::chrono::nanoseconds time;
  };

  void BeforeStep(const Program::Step&) override { start_ = Clock::now(); }
  void AfterStep(const Program::Step& step) override {
    entries_.push_back({&step, Clock::now() - start_});
  }
  bool TimesSteps() const override { return true; }

  const std::vector<Entry>& entries() const { return entries_; }
  void Clear() { entries_.clear(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_;
  std::vector<Entry> entries_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_STEP_TIMER_H_
