#include "cli/inputs/resize.h"

#include <algorithm>
#include <cmath>

namespace opreg::cli {
namespace {

// Turns an array of (outer, from, inner) into one of (outer, to, inner).
template <typename T>
std::vector<float> ResizeAxis(const std::vector<T>& source, int64_t from, int64_t to,
                              int64_t inner) {
  const int64_t outer = std::ssize(source) / (from * inner);
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  std::vector<float> resized;
  resized.reserve(outer * to * inner);
  std::vector<double> sums(inner);
  for (int64_t line = 0; line < outer * to; ++line) {
    const double centre = (static_cast<double>(line % to) + 0.5) * step - 0.5;
    std::fill(sums.begin(), sums.end(), 0);
    double total = 0;
    for (auto at = static_cast<int64_t>(std::ceil(centre - radius)); at < centre + radius; ++at) {
      const double weight = radius - std::abs(at - centre);
      const T* tap = &source[(line / to * from + std::clamp<int64_t>(at, 0, from - 1)) * inner];
      for (int64_t i = 0; i < inner; ++i) sums[i] += weight * tap[i];
      total += weight;
    }
    for (const double sum : sums) resized.push_back(static_cast<float>(sum / total));
  }
  return resized;
}

}  // namespace

Bitmap Resize(const Bitmap& source, ImageSize size) {
  const auto vertically = [&](const auto& pixels, int64_t width) {
    return ResizeAxis(pixels, source.size.height, size.height, width * kRgb);
  };
  const auto horizontally = [&](const auto& pixels) {
    return ResizeAxis(pixels, source.size.width, size.width, kRgb);
  };
  // In this order, what lies between the passes is no larger than the larger end.
  const std::vector<float> levels =
      size.height * source.size.width <= source.size.height * size.width
          ? horizontally(vertically(source.pixels, source.size.width))
          : vertically(horizontally(source.pixels), size.width);
  Bitmap resized{size, std::vector<uint8_t>(levels.size())};
  std::transform(levels.begin(), levels.end(), resized.pixels.begin(),
                 [](float level) { return static_cast<uint8_t>(std::lround(level)); });
  return resized;
}

}  // namespace opreg::cli
