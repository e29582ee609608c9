#ifndef OPREG_QUANTIZE_EVALUATOR_H_
#define OPREG_QUANTIZE_EVALUATOR_H_

#include <cstdint>
#include <vector>

#include "opreg/graph.h"
#include "quantize/samples.h"

namespace opreg::quantize {

// Compares the outputs of graphs with those of one, on the validation samples. Thread-compatible.
class Evaluator {
 public:
  // `samples` must outlive it. Throws Error if an output has NaN or plus infinity.
  Evaluator(const Graph& reference, const Samples& samples);

  // The RMS error over the standard deviation. Each output counts alike, whatever its size and
  // scale.
  double ErrorOf(const Graph& graph, size_t most_samples = SIZE_MAX) const;

 private:
  const Samples& samples_;
  std::vector<std::vector<Tensor>> expected_;
};

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_EVALUATOR_H_
