#ifndef OPREG_CLI_CRASH_H_
#define OPREG_CLI_CRASH_H_

namespace opreg::cli {

// Only the program does this. The library leaves signals to its host.
void PrintStackTraceOnCrash(const char* program);

}  // namespace opreg::cli

#endif  // OPREG_CLI_CRASH_H_
