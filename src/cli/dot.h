#ifndef OPREG_CLI_DOT_H_
#define OPREG_CLI_DOT_H_

#include <string>

#include "cli/inspect.h"

namespace opreg::cli {

// The graph for Graphviz, with shapes on its edges and what is unsupported or missing in red. A
// weight is a line in the nodes that use it.
std::string ToDot(const Inspection& inspection);

}  // namespace opreg::cli

#endif  // OPREG_CLI_DOT_H_
