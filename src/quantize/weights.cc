#include "quantize/weights.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/quantized/arithmetic.h"
#include "ops/quantized/encoding.h"

namespace opreg::quantize {
namespace {

constexpr float kLevels = ops::LevelsOf(DType::kInt8);
constexpr float kLargest = ops::WholeLevelsOf(DType::kInt8);

// Returns what the integer 1 stands for. The largest element becomes kLargest.
float RoundRow(std::span<const float> row, int8_t* integers) {
  constexpr float kNegligible = 1e-30F;  // The inverse of less might overflow.
  float bound = 0;
  for (const float x : row) bound = std::max(bound, std::abs(x));
  if (bound < kNegligible) return 0;
  const float factor = kLevels / bound;
  std::ranges::transform(row, integers, [=](float x) {
    return ops::ToInteger<int8_t>(std::max(x * factor, -kLargest), false);
  });
  return bound / kLevels;
}

}  // namespace

RoundedWeights RoundWeights(const Layer& layer, const Value& weight,
                            std::span<const float> data_factors, std::span<const double> data_means,
                            std::span<const float> output_factors) {
  std::vector<float> reals = ToFloats(weight);
  const int64_t rows = weight.shape[0];
  const int64_t length = weight.shape.size() / rows;
  const int64_t channels =
      layer.kind == Layer::kConvolution ? weight.shape[1] : std::ssize(data_factors);
  const int64_t taps = length / channels;
  const int64_t rows_per_group = rows / (std::ssize(data_factors) / channels);
  RoundedWeights rounded{std::vector<int8_t>(reals.size()), {}, {}};
  for (int64_t r = 0; r < rows; ++r) {
    const std::span<float> row(&reals[r * length], length);
    int8_t* integers = &rounded.integers[r * length];
    const int64_t first = r / rows_per_group * channels;
    for (int64_t c = 0; c < channels; ++c) {
      for (float& x : row.subspan(c * taps, taps)) x /= data_factors[first + c];
    }
    const float unit = RoundRow(row, integers);

    double drift = 0;
    for (int64_t c = 0; c < channels; ++c) {
      float error = 0;
      for (int64_t i = c * taps; i < (c + 1) * taps; ++i) error += integers[i] * unit - row[i];
      drift += error * data_factors[first + c] * data_means[first + c];
    }
    const float factor = output_factors.empty() ? 1 : output_factors[r];
    rounded.scales.push_back(unit * (kLevels / kLargest) * layer.scales[r] * factor);
    rounded.bias.push_back(static_cast<float>(layer.bias[r] - drift * layer.scales[r]) * factor);
  }
  return rounded;
}

RoundedWeights RoundTable(const Value& table) {
  const std::vector<float> reals = ToFloats(table);
  const size_t length = table.shape[1];
  RoundedWeights rounded{std::vector<int8_t>(reals.size()), {}, {}};
  for (size_t at = 0; at < reals.size(); at += length) {
    rounded.scales.push_back(RoundRow({&reals[at], length}, &rounded.integers[at]));
  }
  return rounded;
}

std::vector<float> ToFloats(const Value& constant) {
  std::vector<float> floats(constant.shape.size());
  ConvertElements(constant.constant->bytes.data(), constant.dtype, floats.data(), DType::kFloat32,
                  std::ssize(floats));
  return floats;
}

}  // namespace opreg::quantize
