// _contrib_calibrate_entropy finds where to clip a tensor so that quantising it loses the least, by
// the Kullback-Leibler divergence between its histogram and what int8 keeps of that.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct EntropyParams {
  void Declare(Fields& fields) {
    fields.Optional("num_quantized_bins", levels, "The number of integers to round to.").AtLeast(1);
  }
  int64_t levels = 255;
};

void InferEntropy(ShapeInference& shapes) {
  const int64_t bins = shapes.in(0).size();
  const int64_t levels = shapes.params<EntropyParams>().levels;
  Require(shapes.in(1).size() == bins + 1, "there are ", bins, " bins, but ", shapes.in(1).size(),
          " edges");
  Require(bins > levels / 2 * 2, "there are ", bins, " bins, too few for ", levels, " levels");
  shapes.set_out(0, {1});
  shapes.set_out(1, {1});
}

// Makes chances of counts, and gives the empty bins a little. False if that cannot be done.
bool Smooth(std::span<double> counts) {
  constexpr double kLittle = 1e-4;
  const auto empty = static_cast<double>(std::count(counts.begin(), counts.end(), 0.0));
  const double taken = kLittle * empty / (std::ssize(counts) - empty);
  if (!(taken < 1)) return false;
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  for (double& count : counts) count = (count == 0 ? kLittle : count - taken) / total;
  return true;
}

// What is lost if only the bins within `reach` of the middle one are kept, and merged into
// `levels`. `scratch` has room for twice the bins.
double Divergence(std::span<const float> bins, int64_t reach, int64_t levels, double* scratch) {
  const std::span<const float> kept = bins.subspan(bins.size() / 2 - reach, 2 * reach + 1);
  const std::span<double> clipped(scratch, kept.size());
  std::copy(kept.begin(), kept.end(), clipped.begin());
  clipped.front() += std::accumulate(bins.begin(), kept.begin(), 0.0);
  clipped.back() += std::accumulate(kept.end(), bins.end(), 0.0);

  // Each level's count is spread over those of its bins that are in use. MXNet leaves out bin 0.
  const std::span<double> merged(scratch + kept.size(), kept.size());
  const size_t width = kept.size() / levels;
  for (int64_t level = 0; level < levels; ++level) {
    const size_t end = level + 1 < levels ? (level + 1) * width : kept.size();
    double count = 0;
    double used = 0;
    for (size_t i = std::max<size_t>(level * width, 1); i < end; ++i) {
      count += std::trunc(kept[i]);
      used += kept[i] >= 1 ? 1 : 0;
    }
    for (size_t i = level * width; i < end; ++i) {
      merged[i] = used > 0 && clipped[i] != 0 ? count / used : 0;
    }
  }

  if (!Smooth(clipped) || !Smooth(merged)) return INFINITY;
  return std::inner_product(clipped.begin(), clipped.end(), merged.begin(), 0.0, std::plus<>(),
                            [](double p, double q) { return p * std::log(p / q); });
}

Kernel BuildEntropy(KernelSetup& setup) {
  const int64_t bins = setup.in(0).shape.size();
  const int64_t levels = setup.params<EntropyParams>().levels;
  const int64_t candidates = (bins + 1) / 2 - levels / 2;
  const Scratch area = setup.ReserveScratch(candidates * sizeof(float));
  setup.ReserveLaneScratch(2 * bins * sizeof(double));
  return [=](const KernelCall& call) {
    auto* losses = call.get<float>(area);
    call.ParallelFor(candidates, 20 * bins, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t i = begin; i < end; ++i) {
        const double loss = Divergence(std::span(call.in<float>(0), bins), levels / 2 + i, levels,
                                       reinterpret_cast<double*>(scratch));
        losses[i] = std::fmin(loss, std::numeric_limits<float>::max());
      }
    });
    const int64_t best = std::min_element(losses, losses + candidates) - losses;
    *call.out<float>(0) = call.in<float>(1)[bins / 2 + levels / 2 + best + 1];
    *call.out<float>(1) = losses[best];
  };
}

}  // namespace

void RegisterCalibrate(Transaction& tx) {
  OpDef(tx, "_contrib_calibrate_entropy",
        "From a histogram around 0: the bound at which quantising loses least, and that loss.")
      .aliases({"_npx_contrib_calibrate_entropy"})
      .inputs({"hist", "hist_edges"})
      .params<EntropyParams>()
      .outputs({"threshold", "divergence"})
      .forward_shapes(InferEntropy)
      .types([](TypeInference& types) {
        types.set_in(0, DType::kFloat32);
        types.UnifyAll();
      })
      .kernel(BuildEntropy);
}

}  // namespace opreg::ops
