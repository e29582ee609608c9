// For the predicate of a kernel that only some processors can run:
//
//   KernelDef{"mine", BuildMine, [](const NodeView&) { return Supports(InstructionSet::kAvx2); }}
#ifndef OPREG_INSTRUCTION_SET_H_
#define OPREG_INSTRUCTION_SET_H_

#include "opreg/export.h"

namespace opreg {

enum class InstructionSet {
  kSse4,     // SSE4.2 and POPCNT.
  kAvx2,     // Those, AVX2, FMA and BMI2.
  kAvx512,   // Those, and AVX-512 F, CD, BW, DQ and VL.
  kNeon,     // What every 64-bit Arm processor has.
  kDotProd,  // That, and the dot products of bytes, SDOT and UDOT.
  kI8mm,     // Those, and I8MM and BF16.
};

// Whether this processor and operating system can run it, and OPREG_MAX_ISA allows it. Throws
// Error if that variable is bad. Thread-safe.
OPREG_API bool Supports(InstructionSet set);

}  // namespace opreg

#endif  // OPREG_INSTRUCTION_SET_H_
