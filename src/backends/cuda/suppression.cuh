// Greedy non-maximum suppression, with the results of ops::Rank and ops::Suppressor.
#ifndef OPREG_BACKENDS_CUDA_SUPPRESSION_CUH_
#define OPREG_BACKENDS_CUDA_SUPPRESSION_CUH_

#include "backends/cuda/sort.cuh"
#include "ops/detection/box.h"

namespace opreg::cuda {

// The key of a box that takes no part. Others have that of their score, which is best if lowest.
inline constexpr uint32_t kAbsentKey = UINT32_MAX;
OPREG_DEVICE inline uint32_t ScoreKey(float score) {
  return ~SortKey(std::isnan(score) ? -INFINITY : score);
}

struct Candidate {
  ops::Box<float> box;
  int64_t kind = 0;       // Only boxes of one kind suppress each other.
  uint32_t position = 0;  // Among the boxes of its image.
  bool is_suppressed = false;
};

// What suppression leaves of all images. Trivially copyable.
struct Shortlists {
  struct Counts {
    uint32_t candidates;
    uint32_t survivors;
  };

  // Both are in the order of their scores.
  OPREG_DEVICE Candidate& CandidateOf(uint32_t image, uint32_t rank) const {
    return candidates[image * room + rank];
  }
  OPREG_DEVICE uint32_t& SurvivorOf(uint32_t image, uint32_t rank) const {
    return survivors[image * room + rank];
  }

  Candidate* candidates;
  uint32_t* survivors;  // Their positions.
  Counts* counts;
  uint32_t room;  // For each image.
};

struct SuppressionLimits {
  int64_t candidates;  // All, unless it is positive.
  int64_t survivors;
  float overlap;
  float extra = 0;  // As for ops::Overlap.
};

// A block takes an image. Its threads all find the next survivor, and then share out the later
// candidates. So none writes what another may still be reading.
template <typename Boxes>
struct Suppress {
  OPREG_DEVICE void operator()(const ThreadGroup& group, const Operands& t) const {
    const uint32_t image = group.row();
    const SortEntry* entries = sorted + image * boxes_per_image;
    const uint32_t count = SortEntry::Of(kAbsentKey, 0).RankAmong(entries, lists.room);
    group.ForEach(0, count, [&](uint32_t k) {
      Candidate candidate = boxes.At(image, entries[k].position(), t);
      candidate.position = entries[k].position();
      lists.CandidateOf(image, k) = candidate;
    });
    uint32_t survivors = 0;
    for (uint32_t i = 0; i < count && survivors < limits.survivors; ++i) {
      const Candidate best = lists.CandidateOf(image, i);
      if (best.is_suppressed) continue;
      group.ForEach(i, count, [&](uint32_t k) {
        Candidate& other = lists.CandidateOf(image, k);
        if (k == i) {
          lists.SurvivorOf(image, survivors) = best.position;
        } else if (!other.is_suppressed && other.kind == best.kind &&
                   ops::Overlap(best.box, other.box, limits.extra) > limits.overlap) {
          other.is_suppressed = true;
        }
      });
      ++survivors;
    }
    group.Once([&] { lists.counts[image] = {count, survivors}; });
  }

  Boxes boxes;
  SuppressionLimits limits;
  int64_t boxes_per_image;
  const SortEntry* sorted;
  Shortlists lists;
};

// Immutable and thread-safe.
class Suppression {
 public:
  Suppression(KernelSetup& setup, int64_t images, int64_t boxes, const SuppressionLimits& limits)
      : images_(images),
        boxes_(boxes),
        limits_(limits),
        room_(limits.candidates > 0 ? std::min(limits.candidates, boxes) : boxes),
        sort_(setup, images, boxes, room_),
        candidates_(setup.ReserveScratch(images * room_ * int64_t{sizeof(Candidate)})),
        survivors_(setup.ReserveScratch(images * room_ * int64_t{sizeof(uint32_t)})),
        counts_(setup.ReserveScratch(images * int64_t{sizeof(Shortlists::Counts)})) {}

  // boxes(image, position, operands) is the key of a box, and boxes.At(...) its Candidate.
  template <typename Boxes>
  Shortlists Queue(const KernelCall& call, const Operands& operands, const Boxes& boxes) const {
    const Shortlists lists = {call.get<Candidate>(candidates_), call.get<uint32_t>(survivors_),
                              call.get<Shortlists::Counts>(counts_), static_cast<uint32_t>(room_)};
    const SortEntry* sorted = sort_.Queue(call, operands, boxes);
    QueueRows(call, ThreadLayout::OneBlockEach(images_), operands,
              Suppress<Boxes>{boxes, limits_, boxes_, sorted, lists});
    return lists;
  }

 private:
  int64_t images_;
  int64_t boxes_;
  SuppressionLimits limits_;
  int64_t room_;
  RowSort sort_;
  Scratch candidates_;
  Scratch survivors_;
  Scratch counts_;
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_SUPPRESSION_CUH_
