#ifndef OPREG_RUNTIME_BLAME_H_
#define OPREG_RUNTIME_BLAME_H_

#include <string>
#include <vector>

#include "opreg/graph.h"
#include "opreg/registry.h"

namespace opreg {

// A wrong input shape shows as a conflict further on, mostly with a weight. This gives the message
// for such a `conflict`: it names the inputs instead, if the model is sound without their shapes.
// The variables of `graph` have the shapes with which inference began, and `inputs` are those that
// got theirs from the caller.
std::string BlameInputs(Graph graph, const std::vector<ValueId>& inputs, const Snapshot& registry,
                        const std::string& conflict);

}  // namespace opreg

#endif  // OPREG_RUNTIME_BLAME_H_
