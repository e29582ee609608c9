// Chooses the ranges, and the layers that stay in float32, by running the samples.
#ifndef OPREG_QUANTIZE_SEARCH_H_
#define OPREG_QUANTIZE_SEARCH_H_

#include <string>
#include <vector>

#include "quantize/rewrite.h"
#include "quantize/samples.h"

namespace opreg::quantize {

struct Choice {
  Ranges ranges;
  std::vector<Layer> int8_layers;
  std::vector<std::string> float_layers;
  double error = 0;
};

// `options.progress` must be set. Throws Error if no layer can be int8 within the tolerance.
Choice Search(const Graph& graph, const std::vector<Layer>& layers, const Samples& samples,
              const QuantizeOptions& options, const Snapshot& registry);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_SEARCH_H_
