#ifndef OPREG_RUNTIME_COMPACT_WEIGHTS_H_
#define OPREG_RUNTIME_COMPACT_WEIGHTS_H_

#include "opreg/pass.h"
#include "runtime/signature.h"

namespace opreg {

// Keeps each weight that all its readers need only in a compact form in that form alone. Plans
// find it in the context's cache.
void CompactWeights(const Graph& graph, Parameters& parameters, const PassContext& context);

}  // namespace opreg

#endif  // OPREG_RUNTIME_COMPACT_WEIGHTS_H_
