#include "quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace opreg::quantize {

void Histogram::Add(std::span<const float> elements) {
  uint32_t largest = largest_;
  float least = 0;
  for (const float element : elements) {
    const auto bits = std::bit_cast<uint32_t>(std::abs(element));
    ++counts_[bits >> kDroppedBits];
    largest = std::max(largest, bits);
    least = std::min(least, element);
  }
  largest_ = largest;
  has_negative_ = has_negative_ || least < 0;
}

bool Histogram::is_finite() const { return std::isfinite(std::bit_cast<float>(largest_)); }

Range Histogram::BestRange(double clipping_cost) const {
  constexpr int64_t kCandidates = 256;  // Eight octaves.
  const auto top_of = [&](int64_t bin) {
    return std::bit_cast<float>(std::min(static_cast<uint32_t>(bin + 1) << kDroppedBits, largest_));
  };
  const int64_t last = largest_ >> kDroppedBits;
  Range best{top_of(last), has_negative_};
  double least_error = std::numeric_limits<double>::infinity();
  for (int64_t end = last; end > std::max<int64_t>(last - kCandidates, 0); --end) {
    const double bound = top_of(end);
    const double step = bound / (has_negative_ ? 127 : 255);
    double error = 0;
    for (int64_t bin = 1; bin <= last; ++bin) {
      const double x = top_of(bin);
      const double each =
          bin > end ? clipping_cost * (x - bound) * (x - bound) : std::min(x * x, step * step / 12);
      error += static_cast<double>(counts_[bin]) * each;
    }
    if (error >= least_error) continue;
    least_error = error;
    best.bound = top_of(end);
  }
  return best;
}

}  // namespace opreg::quantize
