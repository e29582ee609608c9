#include "runtime/workspace.h"

#include <algorithm>
#include <cstring>

#include "base/float_mode.h"
#include "base/text.h"
#include "base/threads.h"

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

void Workspace::ReserveOnGpu() {
  if (!gpu_) gpu_ = std::make_unique<GpuWorkspace>(plan_->gpu(), account_);
  gpu_->Reserve(plan_->program().gpu_arena_bytes());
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
  random_ = call.random;
  frame_ = {.inputs = inputs_,
            .arena = arena_.data(),
            .lanes = {lanes, lane_scratch_.data(), program.lane_scratch_bytes()},
            .outputs = outputs_,
            .supervisor = call.supervisor,
            .random = &random_};

  const ScopedFloatMode mode;
  const ScopedCaller caller;
  if (plan_->gpu()) {
    RunOnGpu(call);
  } else {
    RunSteps(call);
  }
}

void Workspace::RunOnGpu(const Call& call) {
  ReserveOnGpu();
  frame_.gpu = gpu_.get();
  gpu_->device().Use([&] {
    try {
      AdmitGpuMemory(call);
      RunSteps(call);
      gpu_->stream().Wait();
    } catch (...) {
      // What is queued may still use the caller's memory.
      try {
        gpu_->stream().Wait();
      } catch (const Error&) {  // The first error tells more.
      }
      throw;
    }
  });
}

// Transfers take the caller's memory on either side, but kernels on the host need it there.
void Workspace::AdmitGpuMemory(const Call& call) {
  const Program& program = plan_->program();
  const auto require_on_gpu = [&](const void* data, const auto& describe) {
    if (gpu_->device().Holds(data)) return;
    Fail(describe(), " is said to be on GPU ", gpu_->device().index(),
         ", but its memory is not there");
  };
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].is_on_gpu) continue;
    const std::string& name = plan_->input_names()[i];
    const int64_t bytes = plan_->variables().at(name).value.bytes();
    if (bytes > 0) require_on_gpu(inputs_[i], [&] { return "input " + Quoted(name); });
    if (!program.HostUsesInput(i)) continue;
    if (fetched_inputs_.size() <= i) fetched_inputs_.resize(i + 1);
    fetched_inputs_[i].Reserve(bytes, account_);
    gpu_->stream().Copy(fetched_inputs_[i].data(), inputs_[i], bytes);
    inputs_[i] = fetched_inputs_[i].data();
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Output& output = call.outputs[i];
    if (!output.is_on_gpu || output.data == nullptr) continue;
    if (output.shape.size() > 0) require_on_gpu(output.data, [&] { return Str("output ", i); });
    if (i < outputs_.size() && program.HostUsesOutput(i)) outputs_[i] = nullptr;
  }
}

void Workspace::RunSteps(const Call& call) {
  plan_->program().Run(frame_);
  if (plan_->sequel() != nullptr) sequel_.Run(*plan_->sequel(), plan_->program(), frame_);
  Deliver(call.outputs);
}

// Copies the few outputs that could not be computed in place.
void Workspace::Deliver(std::span<const Output> outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = Describe(i);
    if (!Fits(outputs[i], value) || value.bytes() == 0 || Elements(i) == outputs[i].data) continue;
    if (gpu_ && (outputs[i].is_on_gpu || gpu_->device().Holds(Elements(i)))) {
      gpu_->stream().Copy(outputs[i].data, Elements(i), value.bytes());
    } else {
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
