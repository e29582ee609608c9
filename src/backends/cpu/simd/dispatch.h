// OPREG_DISPATCH(f) is HWY_DYNAMIC_DISPATCH(f), held to what OPREG_MAX_ISA allows.
// hwy::DisableTargets would do that too, but also to a host that uses Highway itself.
#ifndef OPREG_BACKENDS_CPU_SIMD_DISPATCH_H_
#define OPREG_BACKENDS_CPU_SIMD_DISPATCH_H_

#include <hwy/highway.h>

#include <algorithm>

#include "base/instruction_set.h"

#if !HWY_ARCH_X86 || HWY_IDE || (HWY_TARGETS & (HWY_TARGETS - 1)) == 0
// There is no target to choose, but a bad setting is still an error.
#define OPREG_DISPATCH(function) (::opreg::WidestAllowed(), HWY_DYNAMIC_DISPATCH(function))
#else
#define OPREG_DISPATCH(function) (*HWY_DISPATCH_TABLE(function)[::opreg::cpu::ChooseTarget()])

namespace opreg::cpu {

// An index into Highway's tables. There, and in its masks, wider instruction sets come first.
inline size_t ChooseTarget() {
  hwy::ChosenTarget& supported = hwy::GetChosenTarget();
  size_t index = 0;
  while ((index = supported.GetIndex()) == 0) supported.Update(hwy::SupportedTargets());

  const InstructionSet widest = WidestAllowed();
  if (widest == InstructionSet::kAvx512) return index;
  const int64_t first = widest == InstructionSet::kAvx2 ? HWY_AVX2 : HWY_SSE4;
  hwy::ChosenTarget allowed;
  allowed.Update(~(first - 1));
  return std::max(index, allowed.GetIndex());
}

}  // namespace opreg::cpu
#endif

#endif  // OPREG_BACKENDS_CPU_SIMD_DISPATCH_H_
