#ifndef OPREG_BASE_INSTRUCTION_SET_H_
#define OPREG_BASE_INSTRUCTION_SET_H_

#include "opreg/instruction_set.h"

namespace opreg {

// What OPREG_MAX_ISA names, or else the widest of this architecture, whether or not this processor
// has it. The variable is read once. Throws Error if it is bad. Thread-safe.
InstructionSet WidestAllowed();

}  // namespace opreg

#endif  // OPREG_BASE_INSTRUCTION_SET_H_
