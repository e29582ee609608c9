#include "quantize/calibration.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "opreg/rewriter.h"

namespace opreg::quantize {
namespace {

constexpr const char* kReductions[] = {"min", "max", "mean"};

// The graph reduces each value itself, so a run needs no more memory than any other.
Graph WithReductions(const Network& network, const std::map<Channels, std::string>& watched) {
  Graph graph = network.graph;
  graph.outputs.clear();
  std::vector<std::vector<Node>> reductions(graph.values.size());
  for (const auto& [channels, layer] : watched) {
    const AttrDict axes = {{"axis", Str(channels.axis)}, {"exclude", "True"}};
    for (const char* op : kReductions) {
      graph.outputs.push_back(graph.Add({}));
      reductions[channels.value].push_back(
          {MakeAttrs(network.registry, op, layer, axes), {channels.value}, {graph.outputs.back()}});
    }
  }
  graph.nodes.clear();
  const auto reduce = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) std::ranges::copy(reductions[id], std::back_inserter(graph.nodes));
  };
  reduce(graph.variables);
  for (const Node& node : network.graph.nodes) {
    graph.nodes.push_back(node);
    reduce(node.outputs);
  }
  return graph;
}

}  // namespace

Calibration Calibrate(const Network& network, const std::vector<Layer>& layers,
                      const Samples& samples, const QuantizeOptions& options) {
  std::map<Channels, std::string> watched;  // With the name of a layer.
  for (const Layer& layer : layers) {
    if (layer.kind != Layer::kEmbedding) watched.emplace(layer.data, layer.name);
    if (layer.kind == Layer::kConvolution) watched.emplace(Channels{layer.output}, layer.name);
    if (layer.addend) watched.emplace(Channels{*layer.addend}, layer.name);
  }
  Calibration calibration;
  if (watched.empty()) return calibration;

  const Model model = Model::FromGraph(WithReductions(network, watched), {});
  const std::vector<int64_t>& indices = samples.calibration_set();
  for (int64_t n = 0; n < std::ssize(indices); ++n) {
    options.progress("Calibrating", n, std::ssize(indices));
    const std::vector<Tensor> outputs = samples.Run(model, indices[n]);
    auto output = outputs.begin();
    for (const auto& [channels, layer] : watched) {
      const std::span<const float> lows = output++->elements<float>();
      const std::span<const float> highs = output++->elements<float>();
      const std::span<const float> means = output++->elements<float>();
      Statistics& seen = calibration[channels];
      if (n == 0) {
        const std::vector<float> zeros(means.size());
        const int64_t size = network.inferred.values[channels.value].shape.size();
        seen = {zeros,
                zeros,
                {zeros.begin(), zeros.end()},
                std::ssize(indices),
                size / std::ssize(zeros)};
      }
      Require(means.size() == seen.means.size(), samples.name(indices[n]), " gives layer ",
              Quoted(layer), " ", means.size(), " channels, but others give it ",
              seen.means.size());
      for (size_t c = 0; c < means.size(); ++c) {
        if (!std::isfinite(means[c])) {
          Fail(samples.name(indices[n]), " leads to NaN or infinity at layer ", Quoted(layer));
        }
        const float peak = std::max(-lows[c], highs[c]);
        seen.second_peaks[c] = std::max(seen.second_peaks[c], std::min(seen.peaks[c], peak));
        seen.peaks[c] = std::max(seen.peaks[c], peak);
        seen.means[c] += static_cast<double>(means[c]) / static_cast<double>(indices.size());
        seen.has_negative = seen.has_negative || lows[c] < 0;
      }
    }
  }
  return calibration;
}

}  // namespace opreg::quantize
