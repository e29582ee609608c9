#include "base/instruction_set.h"

#include <strings.h>

#include <cstdlib>

#include "base/immortal.h"
#include "base/text.h"

namespace opreg {
namespace {

InstructionSet ParseCeiling(const char* name) {
  if (name == nullptr || *name == '\0' || strcasecmp(name, "avx512") == 0) {
    return InstructionSet::kAvx512;
  }
  if (strcasecmp(name, "avx2") == 0) return InstructionSet::kAvx2;
  if (strcasecmp(name, "sse4") == 0) return InstructionSet::kSse4;
  Fail("OPREG_MAX_ISA: expected sse4, avx2 or avx512, but found ", Quoted(name));
}

struct Ceiling {
  InstructionSet widest = ParseCeiling(std::getenv("OPREG_MAX_ISA"));
};
constinit Immortal<Ceiling> ceiling;

}  // namespace

InstructionSet WidestAllowed() { return ceiling->widest; }

bool Supports([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set > WidestAllowed()) return false;
  switch (set) {
    case InstructionSet::kSse4:
      return __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
    case InstructionSet::kAvx2:
      return Supports(InstructionSet::kSse4) && __builtin_cpu_supports("avx2") &&
             __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    case InstructionSet::kAvx512:
      return Supports(InstructionSet::kAvx2) && __builtin_cpu_supports("avx512f") &&
             __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512bw") &&
             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    default:
      return false;
  }
#elif defined(__aarch64__)
  return set == InstructionSet::kNeon;
#else
  return false;
#endif
}

}  // namespace opreg
