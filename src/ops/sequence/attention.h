// The products of multi-head attention, on projections that are interleaved as
// (steps, batch, heads, parts, width). The parts are q, k and v for self-attention, else k and v.
#ifndef OPREG_OPS_SEQUENCE_ATTENTION_H_
#define OPREG_OPS_SEQUENCE_ATTENTION_H_

#include "ops/common/matmul.h"

namespace opreg::ops {

enum class Attention { kSelf, kEncoderDecoder };

// Other files can use these with T of float.
template <typename T>
Kernel BuildAttentionScores(KernelSetup& setup, const Multiplier<T>& multiplier, Attention kind);
template <typename T>
Kernel BuildAttendedValues(KernelSetup& setup, const Multiplier<T>& multiplier, Attention kind);

}  // namespace opreg::ops

#endif  // OPREG_OPS_SEQUENCE_ATTENTION_H_
