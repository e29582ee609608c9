#ifndef OPREG_OPS_SEQUENCE_SEQUENCES_H_
#define OPREG_OPS_SEQUENCE_SEQUENCES_H_

#include "base/elements.h"

namespace opreg::ops {

// A padded batch of sequences as blocks of bytes, one for each step of each sample.
struct Sequences {
  OPREG_HD int64_t StepOf(int64_t index) const {
    return steps_first ? index / batch : index % steps;
  }
  OPREG_HD int64_t SampleOf(int64_t index) const {
    return steps_first ? index % batch : index / steps;
  }
  OPREG_HD int64_t Start(int64_t step, int64_t sample) const {
    return (steps_first ? step * batch + sample : sample * steps + step) * block;
  }
  // In [0, steps].
  OPREG_HD int64_t Length(const void* lengths, int64_t sample) const {
    if (lengths == nullptr) return steps;
    const auto length = LoadElement<int64_t>(lengths, length_dtype, sample);
    return length < 0 ? 0 : length > steps ? steps : length;
  }

  OPREG_HD bool Counts(const void* lengths, int64_t index) const {
    return StepOf(index) < Length(lengths, SampleOf(index));
  }
  OPREG_HD int64_t StartOfLast(const void* lengths, int64_t sample) const {
    const int64_t length = Length(lengths, sample);
    return Start(length > 0 ? length - 1 : 0, sample);
  }
  OPREG_HD int64_t StartOfMirrored(const void* lengths, int64_t index) const {
    const int64_t step = StepOf(index);
    const int64_t length = Length(lengths, SampleOf(index));
    return Start(step < length ? length - 1 - step : step, SampleOf(index));
  }

  bool steps_first;
  int64_t steps;
  int64_t batch;
  int64_t block;
  DType length_dtype;
};

struct SequenceDesc {
  static constexpr const char* kKind = "sequence";
  enum Kind { kLast, kReverse, kMask };
  Sequences sequences;
  Kind kind;
  float filler;  // Of a mask.
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_SEQUENCE_SEQUENCES_H_
