#include "backends/cpu/kernels/direct_tile.h"

#include <algorithm>

namespace opreg::cpu {

DirectTile::DirectTile(const FusedConv& conv, int m, int64_t filters)
    : conv_(conv),
      m_(m),
      filters_(filters),
      depth_(conv.channels_per_group() * conv.window.taps()),
      gemm_(filters, m_ * m_, {0}, depth_, true) {}

int64_t DirectTile::scratch_size() const {
  return gemm_.packed_size() + m_ * m_ * (depth_ + filters_);
}

void DirectTile::Compute(const KernelCall& call, TileCorner corner, int64_t filter,
                         const WinogradRoutines::Output& o, float* scratch) const {
  using Params = FusedConv::Params;
  const int64_t pixels = m_ * m_;
  float* const packed = scratch;
  float* const windows = packed + gemm_.packed_size();
  float* const sums = windows + pixels * depth_;
  const int64_t group = filter / conv_.filters_per_group();
  GatherWindows(call.in<float>(Params::kData) + group * conv_.channels_per_group(), corner,
                windows);
  gemm_.Pack({windows}, packed);
  gemm_.Run({.a = call.in<float>(Params::kWeight) + filter * depth_,
             .a_stride = depth_,
             .packed = packed,
             .c = sums,
             .c_stride = pixels});

  const float* scale = call.in<float>(Params::kScale) + filter;
  for (int64_t y = 0; y < std::min(o.height, m_); ++y) {
    for (int64_t x = 0; x < std::min(o.width, m_); ++x) {
      const int64_t pixel = y * m_ + x;
      for (int64_t f = 0; f < filters_; ++f) {
        const float residual = o.residual != nullptr
                                   ? o.saved_residual[pixel * WinogradRoutines::kMostChannels + f]
                                   : 0;
        o.pixels[y * o.row_stride + x * o.pixel_stride + f] =
            o.activation(sums[f * pixels + pixel] * scale[f] + o.bias[f] + residual);
      }
    }
  }
}

// As (pixel, channel, tap), which is the order of a filter.
void DirectTile::GatherWindows(const float* channels, TileCorner corner, float* windows) const {
  const ops::Window& w = conv_.window;
  const int64_t taps = w.taps();
  const int64_t count = conv_.channels_per_group();
  std::fill_n(windows, m_ * m_ * depth_, 0);
  for (int64_t pixel = 0; pixel < m_ * m_; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = w.height.Start(corner.y + pixel / m_) + tap / w.width.kernel;
      const int64_t x = w.width.Start(corner.x + pixel % m_) + tap % w.width.kernel;
      if (y < 0 || y >= w.height.in || x < 0 || x >= w.width.in) continue;
      const float* from = channels + conv_.input(corner.item, 0, y * w.width.in + x);
      float* to = windows + pixel * depth_ + tap;
      for (int64_t c = 0; c < count; ++c) to[c * taps] = from[c];
    }
  }
}

}  // namespace opreg::cpu
