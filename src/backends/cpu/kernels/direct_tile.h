#ifndef OPREG_BACKENDS_CPU_KERNELS_DIRECT_TILE_H_
#define OPREG_BACKENDS_CPU_KERNELS_DIRECT_TILE_H_

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/gemm.h"

namespace opreg::cpu {

// The corner of a tile in the output.
struct TileCorner {
  int64_t item;
  int64_t y;
  int64_t x;
};

// Computes a tile that Winograd's method got wrong, each pixel from its own window. Immutable and
// thread-safe.
class DirectTile {
 public:
  DirectTile(KernelSetup& setup, const FusedConv& conv, int m);  // For tiles of m by m pixels.

  // The filters as they are in the model, packed for this product: one matrix for each group.
  const Gemm& gemm() const { return gemm_; }
  const Derived& filters() const { return filters_; }

  int64_t scratch_size() const;  // In floats.

  // Writes `output` again, for the filters from `filter` on, which starts a panel.
  void Compute(const KernelCall& call, TileCorner corner, int64_t filter,
               const WinogradRoutines::Output& output, float* scratch) const;

 private:
  void GatherWindows(const float* channels, TileCorner corner, float* windows) const;

  FusedConv conv_;
  int64_t m_;
  int64_t depth_;
  Gemm gemm_;
  Derived filters_;
};

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_DIRECT_TILE_H_
