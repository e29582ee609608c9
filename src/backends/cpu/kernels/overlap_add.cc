// The second half of a deconvolution.
#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/routines.h"
#include "ops/nn/deconvolution.h"

namespace opreg::cpu {
namespace {

bool HasLongPixels(const NodeView& node, const ops::OverlapAddParams& p) {
  constexpr int64_t kFewestChannels = 8;
  return p.layout.channels_last() && node.out().shape.back() >= kFewestChannels;
}

Kernel BuildOverlapAdd(KernelSetup& setup, const ops::OverlapAddParams& p) {
  const ops::Window w = p.window.Over(Shape(p.size), p.layout.Spatial(setup.in(0).shape));
  const int64_t channels = setup.out().shape.back();
  return [=, add = ChooseRowRoutines().add,
          pixels = setup.out().shape.size() / channels](const KernelCall& call) {
    call.ParallelFor(pixels, channels, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i / w.in_pixels() * w.out_pixels();
        const float* sum = call.in<float>(1);
        float* y = call.out<float>() + i * channels;
        ops::ForEachCover(w, i % w.in_pixels(), [&](int64_t pixel, int64_t tap) {
          add(sum, 1, call.in<float>(0) + ((first + pixel) * w.taps() + tap) * channels, 1, y,
              channels);
          sum = y;
        });
        if (sum != y) std::copy_n(sum, channels, y);
      }
    });
  };
}

}  // namespace

void AddOverlapAddKernels(Transaction& tx) {
  AddPrimitiveKernel<ops::OverlapAddParams>(
      tx,
      {.name = "simd", .types = kAllFloat32, .build = BuildOverlapAdd, .accepts = HasLongPixels});
}

}  // namespace opreg::cpu
