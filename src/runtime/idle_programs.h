#ifndef OPREG_RUNTIME_IDLE_PROGRAMS_H_
#define OPREG_RUNTIME_IDLE_PROGRAMS_H_

#include <memory>

#include "runtime/parameters.h"
#include "runtime/program.h"
#include "runtime/recently_used.h"

namespace opreg {

// The latest plans and stages of one model on one device, which are kept although nobody may use
// them, and through them its packed weights. Thread-safe.
class IdlePrograms {
 public:
  static constexpr size_t kPlans = 16;
  static constexpr size_t kStages = 128;
  // Either kind may hold this much, and so many times the weights, which grow when they are packed.
  static constexpr int64_t kBytes = int64_t{256} << 20;
  static constexpr int64_t kTimesWeights = 4;

  explicit IdlePrograms(const Parameters& parameters);  // Which must outlive it.

  // `program` is that of the plan or of the stage.
  void KeepPlan(std::shared_ptr<const void> plan, const Program& program);
  void KeepStage(std::shared_ptr<const void> stage, const Program& program);

  int64_t plan_bytes() const { return plans_.bytes(); }  // Beyond the parameters.

 private:
  Footprint Measure(const Program& program) const;

  const Parameters& parameters_;
  RecentlyUsed plans_;
  RecentlyUsed stages_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_IDLE_PROGRAMS_H_
