// Finds the cheapest way to stay within the tolerance, by trying models on the samples.
#ifndef OPREG_QUANTIZE_SEARCH_H_
#define OPREG_QUANTIZE_SEARCH_H_

#include <vector>

#include "quantize/layers.h"
#include "quantize/samples.h"

namespace opreg::quantize {

struct Choice {
  Graph graph;
  std::vector<const Layer*> int8_layers;
  std::vector<const Layer*> harmful_layers;  // The worst first.
  double error = 0;
};

// `options.progress` must be set. Throws Error if no layer can be int8 within the tolerance.
Choice Search(const Network& network, const std::vector<Layer>& layers, const Samples& samples,
              const QuantizeOptions& options);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_SEARCH_H_
