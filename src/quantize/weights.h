// Rounds the weight of a layer to int8, with a scale for each row.
#ifndef OPREG_QUANTIZE_WEIGHTS_H_
#define OPREG_QUANTIZE_WEIGHTS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "quantize/layers.h"

namespace opreg::quantize {

struct RoundedWeights {
  std::vector<int8_t> integers;
  // What the integers of each row are multiplied by in the file. A convolution or a fully connected
  // node rounds those products by rows again, which gives it the same integers.
  std::vector<float> scales;
  std::vector<float> bias;
};

// The layer's data comes multiplied by `data_factors`, channel by channel, and its result is to be
// multiplied by `output_factors`. The bias makes up for what rounding does to data of `data_means`.
RoundedWeights RoundWeights(const Layer& layer, const Value& weight,
                            std::span<const float> data_factors, std::span<const double> data_means,
                            std::span<const float> output_factors);

// For a table, whose rows are only looked up.
RoundedWeights RoundTable(const Value& table);

std::vector<float> ToFloats(const Value& constant);

}  // namespace opreg::quantize

#endif  // OPREG_QUANTIZE_WEIGHTS_H_
