#include "base/instruction_set.h"

#include <strings.h>
#include <sys/auxv.h>

#include <cstdlib>

#include "base/immortal.h"
#include "base/text.h"

namespace opreg {
namespace {

struct Level {
  const char* name;
  InstructionSet set;
};

#if defined(__aarch64__)
constexpr Level kLevels[] = {{"neon", InstructionSet::kNeon},
                             {"dotprod", InstructionSet::kDotProd},
                             {"i8mm", InstructionSet::kI8mm}};
#else
constexpr Level kLevels[] = {{"sse4", InstructionSet::kSse4},
                             {"avx2", InstructionSet::kAvx2},
                             {"avx512", InstructionSet::kAvx512}};
#endif

InstructionSet ParseCeiling(const char* name) {
  const auto& [narrow, middle, wide] = kLevels;
  if (name == nullptr || *name == '\0') return wide.set;
  for (const Level& level : kLevels) {
    if (strcasecmp(name, level.name) == 0) return level.set;
  }
  Fail("OPREG_MAX_ISA: expected ", narrow.name, ", ", middle.name, " or ", wide.name,
       ", but found ", Quoted(name));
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
  // Linux's bits of AT_HWCAP2, which the headers of glibc 2.28 lack.
  constexpr uint64_t kI8mmAndBf16 = 1 << 13 | 1 << 14;
  if (set > WidestAllowed()) return false;
  switch (set) {
    case InstructionSet::kNeon:
      return true;
    case InstructionSet::kDotProd:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    case InstructionSet::kI8mm:
      return Supports(InstructionSet::kDotProd) &&
             (getauxval(AT_HWCAP2) & kI8mmAndBf16) == kI8mmAndBf16;
    default:
      return false;
  }
#else
  return false;
#endif
}

}  // namespace opreg
