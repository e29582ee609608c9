#ifndef OPREG_CLI_PLUGINS_H_
#define OPREG_CLI_PLUGINS_H_

#include "opreg/op_attrs.h"

namespace opreg::cli {

// Into this process, and through OPREG_PLUGINS into those that it starts. Call it before there are
// other threads. Throws Error.
void LoadPlugins(const Names& paths);

}  // namespace opreg::cli

#endif  // OPREG_CLI_PLUGINS_H_
