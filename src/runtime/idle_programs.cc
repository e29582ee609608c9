#include "runtime/idle_programs.h"

namespace opreg {

IdlePrograms::IdlePrograms(const Parameters& parameters)
    : parameters_(parameters),
      plans_(kPlans, kBytes + kTimesWeights * parameters.bytes()),
      stages_(kStages, kBytes + kTimesWeights * parameters.bytes()) {}

void IdlePrograms::KeepPlan(std::shared_ptr<const void> plan, const Program& program) {
  if (!plans_.Touch(plan.get())) plans_.Keep(std::move(plan), Measure(program));
}

void IdlePrograms::KeepStage(std::shared_ptr<const void> stage, const Program& program) {
  if (!stages_.Touch(stage.get())) stages_.Keep(std::move(stage), Measure(program));
}

Footprint IdlePrograms::Measure(const Program& program) const {
  constexpr int64_t kBytesPerStep = 4096;  // A rough figure for all but the constants.
  Footprint footprint = {{&program, kBytesPerStep * std::ssize(program.steps())}};
  for (const Constant* constant : program.ListConstants()) {
    if (!parameters_.Owns(constant)) footprint.emplace(constant, constant->bytes.size());
  }
  return footprint;
}

}  // namespace opreg
