#include "quantize/evaluator.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"

namespace opreg::quantize {
namespace {

constexpr double kUnusable = std::numeric_limits<double>::infinity();
// Logits this low, down to minus infinity, are a mask. They would hide every error.
constexpr float kMasked = -1e9F;

struct ErrorSums {
  void Add(std::span<const float> expected, std::span<const float> found) {
    for (size_t i = 0; i < expected.size(); ++i) {
      const double x = expected[i];
      if (x <= kMasked) continue;
      count += 1;
      sum += x;
      squares += x * x;
      errors += (found[i] - x) * (found[i] - x);
    }
  }
  // An output that never varies, as with a single number, is compared with its magnitude.
  double RelativeSquaredError() const {
    if (errors == 0) return 0;
    const double variation = squares - sum * sum / count;
    return errors / (variation > 1e-9 * squares ? variation : squares);
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
  double errors = 0;
};

}  // namespace

Evaluator::Evaluator(const Graph& reference, const Samples& samples) : samples_(samples) {
  const Model model = Model::FromGraph(reference, {});
  for (const int64_t index : samples.validation_set()) {
    for (const Tensor& output : expected_.emplace_back(samples.Run(model, index))) {
      Require(std::ranges::all_of(output.elements<float>(), [](float x) { return x < INFINITY; }),
              samples.name(index), " leads to NaN or infinity in ", Quoted(output.name()));
    }
  }
}

double Evaluator::ErrorOf(const Graph& graph, size_t most_samples) const {
  const Model model = Model::FromGraph(graph, {});
  std::vector<ErrorSums> sums(graph.outputs.size());
  const size_t count = std::min(most_samples, expected_.size());
  for (size_t n = 0; n < count; ++n) {
    const size_t at = n * expected_.size() / count;
    const std::vector<Tensor> found = samples_.Run(model, samples_.validation_set()[at]);
    for (size_t i = 0; i < sums.size(); ++i) {
      if (found[i].shape() != expected_[at][i].shape()) return kUnusable;
      sums[i].Add(expected_[at][i].elements<float>(), found[i].elements<float>());
    }
  }
  double total = 0;
  for (const ErrorSums& each : sums) total += each.RelativeSquaredError();
  return std::isnan(total) ? kUnusable : std::sqrt(total / static_cast<double>(sums.size()));
}

}  // namespace opreg::quantize
