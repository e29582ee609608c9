#include "runtime/replayer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/threads.h"
#include "runtime/run_observer.h"

namespace opreg {
namespace {

// Such a kernel touches only the GPU's arena and constants, and does not mind being left out.
bool MayBeRecorded(const Segment::Step& step) {
  return step.kernel.placement == Placement::kGpu && step.kernel.definition->may_be_rewritten;
}

}  // namespace

Replayer::Script::Script(const Segment& segment) : segment_id(segment.id()) {
  const std::vector<Segment::Step>& steps = segment.steps();
  for (auto first = steps.begin(); first != steps.end();) {
    const bool may_record = MayBeRecorded(*first);
    const auto last = std::find_if(first, steps.end(), [&](const Segment::Step& step) {
      return MayBeRecorded(step) != may_record;
    });
    stretches.push_back({.steps = {first, last}, .tries_left = may_record ? kMostTries : 0});
    first = last;
  }
}

Footprint Replayer::Script::footprint() const {
  Footprint footprint;
  for (const Stretch& stretch : stretches) {
    if (stretch.recording) footprint.emplace(&stretch, stretch.recording->bytes());
  }
  return footprint;
}

Replayer::Replayer(std::shared_ptr<Stream> stream)
    : stream_(std::move(stream)), scripts_(kIdleRecordings, &Script::footprint) {}

void Replayer::Run(size_t position, const Segment& segment, const Segment::Frame& frame,
                   RunObserver& observer) {
  const std::shared_ptr<const Script>& script = ScriptOf(position, segment);
  for (Stretch& stretch : script->stretches) {
    observer.Check(&stretch.steps.front());
    const bool is_replayed = !observer.times_steps() && Replay(script, stretch, segment, frame);
    for (const Segment::Step& step : stretch.steps) {
      if (!is_replayed) {
        // A thread that only queues work, or waits for it, leaves the cores to others.
        std::optional<ScopedCaller> caller;
        if (step.kernel.placement == Placement::kHost) caller.emplace();
        observer.BeforeStep(step);
        segment.Run(step, frame);
      }
      observer.AfterStep(step, stream_.get());
    }
    stretch.has_run = true;
  }
}

const std::shared_ptr<const Replayer::Script>& Replayer::ScriptOf(size_t position,
                                                                  const Segment& segment) {
  if (latest_.size() <= position) latest_.resize(position + 1);
  std::shared_ptr<const Script>& script = latest_[position];
  if (!script || script->segment_id != segment.id()) {
    script = scripts_.GetOrBuild(segment.id(), [&] { return std::make_shared<Script>(segment); });
  }
  return script;
}

bool Replayer::Replay(const std::shared_ptr<const Script>& script, Stretch& stretch,
                      const Segment& segment, const Segment::Frame& frame) {
  if (!stretch.recording && stretch.has_run && stretch.tries_left > 0 &&
      stretch.runs_to_skip-- == 0) {
    // 0, then 15, then 255.
    stretch.runs_to_skip = (1 << 4 * (kMostTries - stretch.tries_left--)) - 1;
    stretch.recording = stream_->Record([&] {
      for (const Segment::Step& step : stretch.steps) segment.Run(step, frame);
    });
    scripts_.Remeasure(script);
  }
  if (stretch.recording && !stretch.recording->Replay()) stretch.recording = nullptr;
  return stretch.recording != nullptr;
}

}  // namespace opreg
