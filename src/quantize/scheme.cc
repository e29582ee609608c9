#include "quantize/scheme.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "opreg/rewriter.h"
#include "ops/quantized/encoding.h"

namespace opreg::quantize {
namespace {

constexpr float kBoundOverLargest =
    ops::LevelsOf(DType::kUint8) / ops::WholeLevelsOf(DType::kUint8);
// Channels that use this much of their range, on average, are not worth a multiplication.
constexpr float kEvenEnough = 0.5F;

// The fewer the samples, the further a later request may go beyond them. A peak that two of them
// reach is a limit, as that of pixels is.
float BoundOf(const Statistics& seen) {
  const float peak = std::ranges::max(seen.peaks);
  if (peak == 0) return 1;  // MXNet divides by it.
  if (peak == std::ranges::max(seen.second_peaks)) return peak;
  return peak * (1 + 1 / std::sqrt(static_cast<float>(seen.samples)));
}

// The least share of the range that a channel is taken to need, whatever the samples showed of it.
// A rare feature may be silent in all of them, and clipping it costs more than rounding ever does.
// Leaving out the sample with each channel's peak tells how much would be clipped.
float LeastShare(const Statistics& seen, const Encoding& encoding) {
  constexpr double kElementsPerPeak = 16;  // Its neighbours are nearly as large.
  constexpr int kMostHalvings = 8;
  const double levels = ops::LevelsOf(encoding.is_signed ? DType::kInt8 : DType::kUint8);
  const double rounding = static_cast<double>(seen.samples * seen.pixels) / (12 * levels * levels);
  std::pair<double, float> best = {std::numeric_limits<double>::infinity(), 1};
  for (int halvings = 0; halvings <= kMostHalvings; ++halvings) {
    const float least = std::ldexp(1.0F, -halvings);
    double squared_error = 0;
    for (size_t c = 0; c < seen.peaks.size(); ++c) {
      const float limit = std::sqrt(std::max(seen.second_peaks[c] / encoding.bound, least));
      const float clipped = std::max(seen.peaks[c] / encoding.bound - limit, 0.0F);
      squared_error += kElementsPerPeak * clipped * clipped + rounding * limit * limit;
    }
    if (squared_error < best.first) best = {squared_error, least};
  }
  return best.second;
}

// Sets of channels that must have the same factor, because they are added or only moved.
class ChannelSets {
 public:
  explicit ChannelSets(const std::map<Channels, Encoding>& encodings) {
    for (const auto& [channels, encoding] : encodings) {
      starts_[channels] = parents_.size();
      parents_.resize(parents_.size() + encoding.factors.size());
    }
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t size() const { return parents_.size(); }

  size_t Find(Channels channels, size_t channel) {
    size_t at = starts_.at(channels) + channel;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  // The `count` channels of `part` with those of `whole` from `first` on.
  void Unite(Channels part, size_t count, Channels whole, size_t first) {
    for (size_t c = 0; c < count; ++c) parents_[Find(part, c)] = Find(whole, first + c);
  }

 private:
  std::map<Channels, size_t> starts_;
  std::vector<size_t> parents_;
};

class SchemeMaker {
 public:
  SchemeMaker(const Network& network, const Calibration& calibration,
              std::vector<const Layer*> layers)
      : graph_(network.inferred),
        calibration_(calibration),
        scheme_{std::move(layers), std::vector<bool>(graph_.nodes.size())},
        uses_(CountUses(graph_)),
        byte_uses_(graph_.values.size()),
        is_computed_(graph_.values.size()),
        last_of_(graph_.nodes.size()) {
    for (const Layer* layer : scheme_.layers) {
      if (layer->kind == Layer::kEmbedding) continue;
      last_of_[layer->nodes.back()] = layer;
      is_computed_[layer->output] = layer->kind == Layer::kConvolution;
      if (layer->data.axis == 1) ++byte_uses_[layer->data.value];
      if (layer->addend) ++byte_uses_[*layer->addend];
    }
  }

  Scheme Make(Equalize equalize) && {
    ChooseTwins();
    for (size_t place = 0; place < graph_.nodes.size(); ++place) {
      if (last_of_[place] != nullptr) Encode(*last_of_[place]);
      if (scheme_.has_twin[place]) Encode(graph_.nodes[place]);
    }
    ShareBounds();
    ChooseFactors(equalize);
    MakeRoomForSignedAddends();
    return std::move(scheme_);
  }

 private:
  // A node stays 8-bit if its inputs are, and if a reader wants that.
  void ChooseTwins() {
    for (size_t place = 0; place < graph_.nodes.size(); ++place) {
      const Node& node = graph_.nodes[place];
      if (std::ranges::all_of(node.inputs, [&](ValueId id) { return is_computed_[id]; }) &&
          !QuantizedTwinOf({graph_, node}).empty()) {
        scheme_.has_twin[place] = is_computed_[node.outputs[0]] = true;
      }
    }
    for (size_t place = graph_.nodes.size(); place-- > 0;) {
      const Node& node = graph_.nodes[place];
      if (!scheme_.has_twin[place]) continue;
      if (byte_uses_[node.outputs[0]] == 0) {
        scheme_.has_twin[place] = is_computed_[node.outputs[0]] = false;
      } else {
        for (const ValueId id : node.inputs) ++byte_uses_[id];
      }
    }
  }

  Encoding& EncodingOf(ValueId id) { return scheme_.encodings.at({id}); }

  // As it was calibrated, unless it has an encoding already.
  Encoding& Encode(Channels channels) {
    const Statistics& seen = calibration_.at(channels);
    const Encoding encoding{BoundOf(seen), seen.has_negative,
                            std::vector<float>(seen.peaks.size(), 1)};
    return scheme_.encodings.emplace(channels, encoding).first->second;
  }

  void Encode(const Layer& layer) {
    Encode(layer.data);
    if (layer.addend) Encode(Channels{*layer.addend});
    if (layer.kind != Layer::kConvolution) return;
    Encode(Channels{layer.output}).is_signed = !layer.is_rectified;
  }

  void Encode(const Node& twin) {
    Encoding& output = scheme_.encodings[{twin.outputs[0]}];
    for (const ValueId id : twin.inputs) {
      const Encoding& input = EncodingOf(id);
      output.bound = std::max(output.bound, input.bound);
      output.is_signed = output.is_signed || input.is_signed;
      output.factors.resize(output.factors.size() + input.factors.size(), 1);
    }
  }

  // What is only concatenated gets the range of the whole, and so is rounded once. But the largest
  // integer never stands for more than a ceiling.
  void ShareBounds() {
    for (size_t place = graph_.nodes.size(); place-- > 0;) {
      const Node& node = graph_.nodes[place];
      if (scheme_.has_twin[place]) {
        for (const ValueId id : node.inputs) {
          if (uses_[id] == 1) EncodingOf(id).bound = EncodingOf(node.outputs[0]).bound;
        }
      } else if (const Layer* layer = last_of_[place]; layer != nullptr && layer->is_rectified) {
        float& bound = EncodingOf(layer->output).bound;
        if (bound >= layer->ceiling) bound = layer->ceiling * kBoundOverLargest;
      }
    }
  }

  ChannelSets UniteChannels() {
    ChannelSets sets(scheme_.encodings);
    for (size_t place = 0; place < graph_.nodes.size(); ++place) {
      const Node& node = graph_.nodes[place];
      if (const Layer* layer = last_of_[place]; layer != nullptr && layer->addend) {
        sets.Unite({*layer->addend}, layer->bias.size(), {layer->output}, 0);
      }
      if (!scheme_.has_twin[place]) continue;
      size_t first = 0;
      for (const ValueId id : node.inputs) {
        sets.Unite({id}, EncodingOf(id).factors.size(), {node.outputs[0]}, first);
        first += EncodingOf(id).factors.size();
      }
    }
    return sets;
  }

  // A factor is the square root of what would fill the range. That splits the imbalance between the
  // data and the weights that read it, and leaves room for more than the samples showed.
  void ChooseFactors(Equalize equalize) {
    ChannelSets sets = UniteChannels();
    std::vector<float> shares(sets.size());  // Of their range.
    const auto pin = [&](Channels channels) {
      for (size_t c = 0; c < scheme_.encodings.at(channels).factors.size(); ++c) {
        shares[sets.Find(channels, c)] = 1;
      }
    };
    for (const auto& [channels, encoding] : scheme_.encodings) {
      const auto seen = calibration_.find(channels);
      float mean = 0;
      if (seen != calibration_.end()) {
        const float least = LeastShare(seen->second, encoding);
        for (size_t c = 0; c < encoding.factors.size(); ++c) {
          const float own = std::clamp(seen->second.peaks[c] / encoding.bound, least, 1.0F);
          float& share = shares[sets.Find(channels, c)];
          share = std::max(share, own);
          mean += own / static_cast<float>(encoding.factors.size());
        }
      }
      const ValueId id = channels.value;
      const bool is_free = channels.axis == 1 && is_computed_[id] && byte_uses_[id] == uses_[id];
      if (!is_free && (equalize == Equalize::kWhereFree || mean > kEvenEnough)) pin(channels);
    }
    for (const Layer* layer : last_of_) {
      if (layer != nullptr && layer->shares_weight) pin(layer->data);  // So it is stored once.
    }
    for (auto& [channels, encoding] : scheme_.encodings) {
      for (size_t c = 0; c < encoding.factors.size(); ++c) {
        encoding.factors[c] = 1 / std::sqrt(shares[sets.Find(channels, c)]);
      }
    }
  }

  // MXNet computes a sum in the dtype of its addend, so after a signed one it stops at 127.
  void MakeRoomForSignedAddends() {
    for (const Layer* layer : last_of_) {
      if (layer == nullptr || !layer->addend || !layer->is_rectified) continue;
      if (EncodingOf(*layer->addend).is_signed) EncodingOf(layer->output).bound *= 2;
    }
  }

  const Graph& graph_;
  const Calibration& calibration_;
  Scheme scheme_;
  const std::vector<int> uses_;
  std::vector<int> byte_uses_;
  std::vector<bool> is_computed_;      // In 8 bits.
  std::vector<const Layer*> last_of_;  // For each node: the layer that it ends, unless a table.
};

}  // namespace

Scheme MakeScheme(const Network& network, const Calibration& calibration,
                  std::vector<const Layer*> layers, Equalize equalize) {
  return SchemeMaker(network, calibration, std::move(layers)).Make(equalize);
}

}  // namespace opreg::quantize
