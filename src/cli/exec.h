// `opreg exec`: runs another program on the shim for MXNet.
#ifndef OPREG_CLI_EXEC_H_
#define OPREG_CLI_EXEC_H_

namespace opreg::cli {

// How many of the arguments are opreg's. In `opreg exec`, the others are the command to run.
int CountOwnArguments(int argc, char** argv);

// Whether `opreg exec` started this program or one of its parents. It then cannot load MXNet.
bool IsUnderExec();

// Becomes the program of `command`, which ends with a null. If that cannot start, this says why
// and exits as a shell would, with 127 or 126. Throws Error if there is no shim.
[[noreturn]] void Exec(char** command);

}  // namespace opreg::cli

#endif  // OPREG_CLI_EXEC_H_
