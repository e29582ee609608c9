#ifndef OPREG_RUNTIME_COMPACT_WEIGHTS_H_
#define OPREG_RUNTIME_COMPACT_WEIGHTS_H_

#include <map>
#include <vector>

#include "opreg/pass.h"
#include "runtime/signature.h"

namespace opreg {

// The weights of a model that all their readers need only in a compact form, held in that form.
// Immutable and thread-safe.
class CompactWeights {
 public:
  // Replaces the elements of those arrays with that form.
  CompactWeights(const Graph& graph, Parameters& parameters, const Snapshot& registry);

  // Turns each variable that has such an array into the output of a node that decodes it.
  void InsertDecoders(Graph& graph, const Snapshot& registry) const;

 private:
  struct Encoded {
    const char* decode;
    std::vector<Value> parts;
  };
  std::map<ConstantPtr, Encoded> weights_;  // By the constant that the array has now.
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_COMPACT_WEIGHTS_H_
