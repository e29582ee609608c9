#include "quantize/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/text.h"

namespace opreg::quantize {
namespace {

// How many samples judge a whole model, and how many rank the layers, which takes a trial for each.
constexpr int64_t kTrialSamples = 32;
constexpr size_t kRankingSamples = 4;

// Rare large values are noise in some models and the signal in others, so each of these is tried.
constexpr double kClippingCosts[] = {1, 8, 1000};

constexpr double kUnusable = std::numeric_limits<double>::infinity();

std::map<ValueId, Histogram> Observe(Graph graph, const std::vector<Layer>& layers,
                                     const Samples& samples, const QuantizeOptions& options) {
  std::map<ValueId, Histogram> histograms;
  for (const Layer& layer : layers) {
    for (const ValueId id : CalibratedValues(layer)) histograms.try_emplace(id);
  }
  if (histograms.empty()) return histograms;
  graph.outputs.clear();
  for (const auto& [id, histogram] : histograms) graph.outputs.push_back(id);
  const Model model = Model::FromGraph(graph, {});
  for (int64_t index = 0; index < samples.size(); ++index) {
    options.progress("Calibrating", index, samples.size());
    const std::vector<Tensor> values = samples.Run(model, index);
    for (size_t i = 0; i < values.size(); ++i) {
      Histogram& histogram = histograms.at(graph.outputs[i]);
      histogram.Add(values[i].elements<float>());
      Require(histogram.is_finite(), "sample ", index + 1, ": ", Quoted(values[i].name()),
              " has an element that is NaN or infinite");
    }
  }
  return histograms;
}

// Compares quantised models with the float one, at the outputs of their last layers.
class Judge {
 public:
  Judge(const Graph& graph, const std::vector<Layer>& layers, const Samples& samples,
        const Snapshot& registry)
      : graph_(graph),
        samples_(samples),
        registry_(registry),
        indices_(samples.Spread(kTrialSamples)) {
    graph_.outputs = LastOutputs(graph, layers);
    const Model model = Model::FromGraph(graph_, {});
    for (const int64_t index : indices_) {
      for (const Tensor& output : expected_.emplace_back(samples.Run(model, index))) {
        Require(
            std::ranges::all_of(output.elements<float>(), [](float x) { return std::isfinite(x); }),
            "sample ", index + 1, ": ", Quoted(output.name()),
            " has an element that is NaN or infinite");
      }
    }
  }

  // Each output counts alike, whatever its size and scale.
  double ErrorOf(std::span<const Layer> layers, const Ranges& ranges,
                 size_t most_samples = kTrialSamples) const {
    const Model model = Model::FromGraph(Rewrite(graph_, layers, ranges, registry_), {});
    std::vector<Sums> sums(graph_.outputs.size());
    const size_t count = std::min(most_samples, indices_.size());
    for (size_t n = 0; n < count; ++n) {
      const size_t at = n * indices_.size() / count;
      const std::vector<Tensor> found = samples_.Run(model, indices_[at]);
      for (size_t i = 0; i < sums.size(); ++i) {
        if (found[i].shape() != expected_[at][i].shape()) return kUnusable;
        sums[i].Add(expected_[at][i].elements<float>(), found[i].elements<float>());
      }
    }
    double total = 0;
    for (const Sums& each : sums) total += each.RelativeSquaredError();
    return std::isnan(total) ? kUnusable : std::sqrt(total / static_cast<double>(sums.size()));
  }

 private:
  struct Sums {
    void Add(std::span<const float> expected, std::span<const float> found) {
      for (size_t i = 0; i < expected.size(); ++i) {
        const double x = expected[i];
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

  Graph graph_;
  const Samples& samples_;
  const Snapshot& registry_;
  const std::vector<int64_t> indices_;
  std::vector<std::vector<Tensor>> expected_;
};

Choice ChooseRanges(const std::map<ValueId, Histogram>& histograms,
                    const std::vector<Layer>& layers, const Judge& judge,
                    const QuantizeOptions& options) {
  Choice best{{}, layers, {}, kUnusable};
  const int64_t trials = histograms.empty() ? 1 : std::ssize(kClippingCosts);
  for (int64_t i = 0; i < trials; ++i) {
    options.progress("Choosing ranges", i, trials);
    Ranges ranges;
    for (const auto& [id, histogram] : histograms) {
      ranges[id] = histogram.BestRange(kClippingCosts[i]);
    }
    const double error = judge.ErrorOf(layers, ranges);
    if (error > best.error) continue;
    best.ranges = std::move(ranges);
    best.error = error;
  }
  return best;
}

// By the error that each causes when it alone is int8.
std::vector<Layer> MostHarmfulFirst(const std::vector<Layer>& layers, const Ranges& ranges,
                                    const Judge& judge, const QuantizeOptions& options) {
  std::multimap<double, const Layer*, std::greater<>> by_error;
  for (const Layer& layer : layers) {
    options.progress("Ranking layers", std::ssize(by_error), std::ssize(layers));
    by_error.emplace(judge.ErrorOf({&layer, 1}, ranges, kRankingSamples), &layer);
  }
  std::vector<Layer> ranked;
  ranked.reserve(layers.size());
  for (const auto& [error, layer] : by_error) ranked.push_back(*layer);
  return ranked;
}

}  // namespace

Choice Search(const Graph& graph, const std::vector<Layer>& layers, const Samples& samples,
              const QuantizeOptions& options, const Snapshot& registry) {
  const std::map<ValueId, Histogram> histograms = Observe(graph, layers, samples, options);
  const Judge judge(graph, layers, samples, registry);
  Choice choice = ChooseRanges(histograms, layers, judge, options);
  if (choice.error <= options.tolerance) return choice;

  const std::vector<Layer> ranked = MostHarmfulFirst(layers, choice.ranges, judge, options);
  const double error_of_all = choice.error;
  size_t too_few = 0;
  size_t enough = ranked.size();
  for (int64_t step = 0; enough - too_few > 1; ++step) {
    options.progress("Choosing layers", step, static_cast<int64_t>(std::bit_width(ranked.size())));
    const size_t count = std::midpoint(too_few, enough);
    const double error = judge.ErrorOf(std::span(ranked).subspan(count), choice.ranges);
    if (error <= options.tolerance) {
      enough = count;
      choice.error = error;
    } else {
      too_few = count;
    }
  }
  Require(enough < ranked.size(), "no layer can be int8 within the tolerance of ",
          options.tolerance, "; with all in int8, the error is ", static_cast<float>(error_of_all));
  choice.int8_layers.assign(ranked.begin() + static_cast<ptrdiff_t>(enough), ranked.end());
  for (size_t i = 0; i < enough; ++i) choice.float_layers.push_back(ranked[i].name);
  return choice;
}

}  // namespace opreg::quantize
