// A training checkpoint has heads that inference cannot compute: they read a label, or go through
// an operator that only training had. That is no reason to refuse the other outputs.
#ifndef OPREG_RUNTIME_WITHHOLD_H_
#define OPREG_RUNTIME_WITHHOLD_H_

#include "runtime/signature.h"

namespace opreg {

// Both functions put an empty constant in the place of each output that cannot be computed, and
// drop what nothing needs any more. A loss head whose label cannot be computed gets a new variable
// instead. They return an element for each output: empty, or what it "depends on".

// For nodes without an operator. Throws Error if `needs_all` and an output is lost, or if all are.
Names CutUnsupported(Graph& graph, const Snapshot& registry, bool needs_all);

// For the `absent` variables, which have no elements, and for those whose shapes cannot be
// inferred. If the latter alone would leave no output, they are left for inference to report.
Names CutUnfed(Graph& graph, const Snapshot& registry, const NameSet& absent);

}  // namespace opreg

#endif  // OPREG_RUNTIME_WITHHOLD_H_
