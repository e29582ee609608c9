#include "runtime/sequel.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/gpu_workspace.h"

namespace opreg {

std::shared_ptr<const Sequel::Stage> Sequel::GetStage(const Remainder& remainder, Digest key,
                                                      const std::vector<int64_t>& probed) const {
  auto stage = stages_.GetOrBuild<Stage>(
      key, [&] { return std::make_shared<Stage>(Compile(remainder, probed)); });
  if (idle_ != nullptr) idle_->KeepStage(stage, stage->program);
  return stage;
}

Sequel::Stage Sequel::Compile(const Remainder& remainder,
                              const std::vector<int64_t>& probed) const {
  Graph graph = remainder.Resolve(probed, context_.registry);
  std::optional<Remainder> next = ApplyPlanPassesToStage(graph, context_);
  Stage stage{Program(graph, context_), {}, {}, std::move(next)};
  const std::vector<ValueId>& handed = remainder.handed;
  for (const ValueId id : stage.program.inputs()) {
    const auto found = std::lower_bound(handed.begin(), handed.end(), id);
    if (found == handed.end() || *found != id) {
      Fail("variable ", Quoted(graph.values[id].name),
           " cannot be set, because its shape depends on the data");
    }
    stage.sources.push_back(remainder.waiting.size() + (found - handed.begin()));
  }
  for (const ValueId id : graph.outputs) {
    stage.outputs.push_back({graph.values[id].shape, graph.values[id].dtype});
  }
  return stage;
}

void SequelRunner::Run(const Sequel& sequel, const Program& first, const Program::Frame& frame) {
  const Remainder* remainder = &sequel.first_;
  const Program* before = &first;
  Program::Frame frame_before = frame;
  Digest key;
  for (last_ = 0; last_ < Sequel::kMostStages; ++last_) {
    Slot& slot = last_ < slots_.size() ? slots_[last_] : slots_.emplace_back();
    slot.probed.clear();
    for (size_t i = 0; i < remainder->waiting.size(); ++i) {
      const auto* numbers = static_cast<const int64_t*>(before->Output(i, frame_before));
      slot.probed.insert(slot.probed.end(), numbers, numbers + remainder->probe_sizes[i]);
    }
    key = key.Then(std::string_view(reinterpret_cast<const char*>(slot.probed.data()),
                                    slot.probed.size() * sizeof(int64_t)));
    if (!slot.stage || slot.key != key) {
      slot.stage = sequel.GetStage(*remainder, key, slot.probed);
      slot.key = key;
    }
    RunStage(slot, *before, frame_before);
    const std::optional<Remainder>& next = slot.stage->remainder;
    if (!next) return;
    remainder = &*next;
    before = &slot.stage->program;
    frame_before = slot.frame;
  }
  Fail("the model has more data-dependent shapes, one after another, than the limit of ",
       Sequel::kMostStages);
}

void SequelRunner::RunStage(Slot& slot, const Program& before, const Program::Frame& frame) const {
  const Program& program = slot.stage->program;
  slot.inputs.clear();
  for (const size_t source : slot.stage->sources) {
    slot.inputs.push_back(before.Output(source, frame));
  }
  slot.arena.Reserve(program.arena_bytes(), account_);
  slot.lane_scratch.Reserve(frame.lanes.count * program.lane_scratch_bytes(), account_);
  const Lanes lanes{frame.lanes.count, slot.lane_scratch.data(), program.lane_scratch_bytes()};
  // Stages hand over through the host, so they can all use one arena on a GPU.
  if (frame.gpu != nullptr) frame.gpu->Reserve(program.gpu_arena_bytes());
  slot.frame = {slot.inputs,      slot.arena.data(), lanes,    {},
                frame.supervisor, frame.random,      frame.gpu};
  program.Run(slot.frame);
}

const void* SequelRunner::Elements(size_t result) const {
  return slots_[last_].stage->program.Output(result, slots_[last_].frame);
}

}  // namespace opreg
