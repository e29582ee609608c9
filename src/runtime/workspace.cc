#include "runtime/workspace.h"

#include <algorithm>
#include <cstring>

#include "device/float_mode.h"
#include "device/threads.h"

namespace opreg {
namespace {

bool Fits(const Workspace::Output& output, const Value& result) {
  return output.data != nullptr && output.shape == result.shape && output.dtype == result.dtype;
}

}  // namespace

void Workspace::SetPlan(std::shared_ptr<const Plan> plan) {
  if (plan == plan_) return;
  inputs_.reserve(plan->input_names().size());
  outputs_.reserve(plan->num_outputs());
  sequel_ = SequelRunner(account_);
  plan_ = std::move(plan);
}

void Workspace::Run(const Call& call) {
  const Program& program = plan_->program();
  const int lanes = call.threads > 0 ? std::min(call.threads, ThreadLimit()) : ThreadLimit();
  arena_.Reserve(program.arena_bytes(), account_);
  lane_scratch_.Reserve(lanes * program.lane_scratch_bytes(), account_);

  inputs_.clear();
  for (const Input& input : call.inputs) inputs_.push_back(input.data);
  outputs_.clear();
  if (plan_->sequel() == nullptr) {  // Otherwise the program's outputs are not the plan's.
    for (const Output& output : call.outputs) {
      outputs_.push_back(Fits(output, plan_->results()[outputs_.size()]) ? output.data : nullptr);
    }
  }
  frame_ = {.inputs = inputs_,
            .arena = arena_.data(),
            .lanes = {lanes, lane_scratch_.data(), program.lane_scratch_bytes()},
            .outputs = outputs_,
            .supervisor = call.supervisor};

  const ScopedFloatMode mode;
  const ScopedCaller caller;
  program.Run(frame_);
  if (plan_->sequel() != nullptr) sequel_.Run(*plan_->sequel(), program, frame_);
  Deliver(call.outputs);
}

// Copies the few outputs that could not be computed in place.
void Workspace::Deliver(std::span<const Output> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = Describe(i);
    if (Fits(outputs[i], value) && value.bytes() > 0 && Elements(i) != outputs[i].data) {
      std::memcpy(outputs[i].data, Elements(i), value.bytes());
    }
  }
}

const Value& Workspace::Describe(size_t result) const {
  return plan_->sequel() != nullptr ? sequel_.Describe(result) : plan_->results().at(result);
}

const void* Workspace::Elements(size_t result) const {
  if (plan_->sequel() != nullptr) return sequel_.Elements(result);
  return plan_->program().Output(result, frame_);
}

}  // namespace opreg
