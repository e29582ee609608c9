#include "backends/cpu/kernels/direct_tile.h"

#include <algorithm>

#include "backends/cpu/kernels/canvas.h"

namespace opreg::cpu {

DirectTile::DirectTile(KernelSetup& setup, const FusedConv& conv, int m)
    : conv_(conv),
      m_(m),
      depth_(conv.channels_per_group() * conv.window.taps()),
      gemm_(m_ * m_, conv.filters_per_group(), depth_, true),
      filters_(RepackFilters(setup, conv, gemm_)) {}

int64_t DirectTile::scratch_size() const {
  return m_ * m_ * (depth_ + WinogradRoutines::kMostChannels);
}

void DirectTile::Compute(const KernelCall& call, TileCorner corner, int64_t filter,
                         const WinogradRoutines::Output& o, float* scratch) const {
  using Params = FusedConv::Params;
  constexpr int64_t kPitch = WinogradRoutines::kMostChannels;
  float* const sums = scratch;
  float* const windows = sums + m_ * m_ * kPitch;
  const int64_t group = filter / conv_.filters_per_group();
  GatherWindows(call.in<float>(Params::kData) + group * conv_.channels_per_group(), corner,
                windows);
  gemm_.RunColumns({.a = windows,
                    .a_stride = depth_,
                    .packed = call.get<float>(filters_) + group * gemm_.packed_size(),
                    .c = sums,
                    .c_stride = kPitch},
                   filter % conv_.filters_per_group(), o.channels);

  const float* scale = call.in<float>(Params::kScale) + filter;
  for (int64_t y = 0; y < std::min(o.height, m_); ++y) {
    for (int64_t x = 0; x < std::min(o.width, m_); ++x) {
      const int64_t pixel = (y * m_ + x) * kPitch;
      for (int64_t f = 0; f < o.channels; ++f) {
        const float residual = o.residual != nullptr ? o.saved_residual[pixel + f] : 0;
        o.pixels[y * o.row_stride + x * o.pixel_stride + f] =
            o.activation(sums[pixel + f] * scale[f] + o.bias[f] + residual);
      }
    }
  }
}

// As (pixel, tap, channel).
void DirectTile::GatherWindows(const float* channels, TileCorner corner, float* windows) const {
  const ops::Window& w = conv_.window;
  const int64_t count = conv_.channels_per_group();
  for (int64_t pixel = 0; pixel < m_ * m_; ++pixel) {
    for (int64_t tap = 0; tap < w.taps(); ++tap, windows += count) {
      const int64_t y = w.height.Start(corner.y + pixel / m_) + tap / w.width.kernel;
      const int64_t x = w.width.Start(corner.x + pixel % m_) + tap % w.width.kernel;
      if (y < 0 || y >= w.height.in || x < 0 || x >= w.width.in) {
        std::fill_n(windows, count, 0);
      } else {
        std::copy_n(channels + conv_.input(corner.item, 0, y * w.width.in + x), count, windows);
      }
    }
  }
}

}  // namespace opreg::cpu
