#ifndef OPREG_RUNTIME_REPLAYER_H_
#define OPREG_RUNTIME_REPLAYER_H_

#include <memory>
#include <span>
#include <vector>

#include "base/cache.h"
#include "opreg/device.h"
#include "runtime/segment.h"

namespace opreg {

// Runs the segments of one execution context on its GPU. Consecutive kernels there form a stretch,
// which is recorded on its second run and takes one launch from then on. Whatever cannot be
// recorded is queued step by step, with the same result.
//
// Recordings hold addresses, so a replayer must go when the GPU's arena does. Thread-compatible.
class Replayer {
 public:
  // What is kept for segments that ran earlier.
  static constexpr CacheLimits kIdleRecordings = {16, int64_t{64} << 20};

  explicit Replayer(std::shared_ptr<Stream> stream);

  // `position` is that of the segment in its plan. Allocates nothing from a segment's third run on.
  void Run(size_t position, const Segment& segment, const Segment::Frame& frame,
           RunObserver& observer);

 private:
  // Another thread can spoil a recording by waiting for the whole device, so one try is too few.
  static constexpr int kMostTries = 4;

  struct Stretch {
    std::span<const Segment::Step> steps;
    bool has_run = false;  // On a first run, kernels are loaded and find out what cuDNN supports.
    int tries_left = 0;
    int runs_to_skip = 0;  // Before the next try, so that one obstacle does not spoil them all.
    std::unique_ptr<Recording> recording = nullptr;
  };
  struct Script {
    explicit Script(const Segment& segment);
    Footprint footprint() const;

    const Digest segment_id;
    mutable std::vector<Stretch> stretches;  // All of the steps. Only this replayer sees them.
  };

  const std::shared_ptr<const Script>& ScriptOf(size_t position, const Segment& segment);
  bool Replay(const std::shared_ptr<const Script>& script, Stretch& stretch, const Segment& segment,
              const Segment::Frame& frame);

  const std::shared_ptr<Stream> stream_;  // First, so that it outlives its recordings.
  Cache<Script> scripts_;
  // By position, because asking the cache takes a lock.
  std::vector<std::shared_ptr<const Script>> latest_;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_REPLAYER_H_
