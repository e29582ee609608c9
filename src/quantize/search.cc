#include "quantize/search.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "quantize/evaluator.h"
#include "quantize/rewrite.h"

namespace opreg::quantize {
namespace {

constexpr size_t kRankingSamples = 4;  // Ranking takes a trial for each layer.

using LayerList = std::vector<const Layer*>;

class Trials {
 public:
  Trials(const Network& network, const std::vector<Layer>& layers, const Samples& samples,
         const QuantizeOptions& options)
      : network_(network),
        calibration_(Calibrate(network, layers, samples, options)),
        probes_(ProbesOf(network, layers)),
        evaluator_(Build({}, Equalize::kWhereFree, probes_), samples) {}

  Graph Build(const LayerList& layers, Equalize equalize, std::vector<ValueId> outputs) const {
    const Scheme scheme = MakeScheme(network_, calibration_, layers, equalize);
    return Rewrite(network_, calibration_, scheme, std::move(outputs));
  }

  double ErrorOf(const LayerList& layers, Equalize equalize, size_t samples = SIZE_MAX) const {
    return evaluator_.ErrorOf(Build(layers, equalize, probes_), samples);
  }

 private:
  static std::vector<ValueId> ProbesOf(const Network& network, const std::vector<Layer>& layers) {
    std::vector<ValueId> outputs(layers.size());
    std::ranges::transform(layers, outputs.begin(), &Layer::output);
    return FindProbes(network, outputs);
  }

  const Network& network_;
  const Calibration calibration_;
  const std::vector<ValueId> probes_;
  const Evaluator evaluator_;
};

// By the error that each causes when it alone is int8, for the time that it saves. Squared errors
// roughly add up. A float layer also costs conversions, which count as an average layer.
LayerList MostHarmfulFirst(const LayerList& layers, const Trials& trials,
                           const QuantizeOptions& options) {
  double mean_flops = 1;
  for (const Layer* layer : layers) mean_flops += layer->flops / static_cast<double>(layers.size());
  std::multimap<double, const Layer*, std::greater<>> by_harm;
  for (const Layer* layer : layers) {
    options.progress("Ranking layers", std::ssize(by_harm), std::ssize(layers));
    const double error = trials.ErrorOf({layer}, Equalize::kEverywhere, kRankingSamples);
    by_harm.emplace(error * error / (layer->flops + mean_flops), layer);
  }
  LayerList ranked;
  for (const auto& [harm, layer] : by_harm) ranked.push_back(layer);
  return ranked;
}

// Moves the fewest layers out of `choice.int8_layers` that it takes.
void LeaveHarmfulLayers(Choice& choice, const Trials& trials, const QuantizeOptions& options) {
  const LayerList ranked = MostHarmfulFirst(choice.int8_layers, trials, options);
  const auto error_of_all = static_cast<float>(choice.error);
  int64_t too_few = 0;
  int64_t enough = std::ssize(ranked);
  for (int64_t step = 0; enough - too_few > 1; ++step) {
    options.progress("Choosing layers", step, static_cast<int64_t>(std::bit_width(ranked.size())));
    const int64_t count = std::midpoint(too_few, enough);
    const double error =
        trials.ErrorOf({ranked.begin() + count, ranked.end()}, Equalize::kEverywhere);
    if (error <= options.tolerance) {
      enough = count;
      choice.error = error;
    } else {
      too_few = count;
    }
  }
  Require(enough < std::ssize(ranked), "no layer can be int8 within the tolerance of ",
          options.tolerance, "; with all in int8, the error is ", error_of_all);
  choice.harmful_layers.assign(ranked.begin(), ranked.begin() + enough);
  choice.int8_layers.assign(ranked.begin() + enough, ranked.end());
}

}  // namespace

Choice Search(const Network& network, const std::vector<Layer>& layers, const Samples& samples,
              const QuantizeOptions& options) {
  const Trials trials(network, layers, samples, options);
  Choice choice;
  for (const Layer& layer : layers) choice.int8_layers.push_back(&layer);
  Equalize equalize = Equalize::kWhereFree;
  options.progress("Measuring the error", 0, 2);
  choice.error = trials.ErrorOf(choice.int8_layers, equalize);
  if (choice.error > options.tolerance) {
    options.progress("Measuring the error", 1, 2);
    equalize = Equalize::kEverywhere;
    choice.error = trials.ErrorOf(choice.int8_layers, equalize);
  }
  if (choice.error > options.tolerance) LeaveHarmfulLayers(choice, trials, options);
  choice.graph = trials.Build(choice.int8_layers, equalize, network.graph.outputs);
  return choice;
}

}  // namespace opreg::quantize
