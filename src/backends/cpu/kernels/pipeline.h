#ifndef OPREG_BACKENDS_CPU_KERNELS_PIPELINE_H_
#define OPREG_BACKENDS_CPU_KERNELS_PIPELINE_H_

#include <array>
#include <vector>

#include "backends/cpu/kernels/row_kernel.h"

namespace opreg::cpu {

// Runs row kernels, each on the image of the one before. A row of the output pulls the rows that it
// needs through the stages, and between two stages there is only a ring of as many rows as a window
// is high. It is thread-safe once it has all its stages.
class Pipeline {
 public:
  static constexpr size_t kMostNodes = 8;
  static int64_t RingRows(const ops::Slide& down) { return std::min(down.reach(), down.in); }

  explicit Pipeline(const NodeView& whole)
      : batch_(whole.out().shape[0]),
        width_(whole.out().shape[whole.out().shape.rank() - 2]),
        dtype_(whole.in(0).dtype) {}

  // `first_input` is where the node's inputs start among those of the whole.
  void Append(KernelSetup& node, RowKernel kernel, int first_input = 0);

  void operator()(const KernelCall& call) const;

 private:
  struct Stage {
    RowKernel kernel;
    int first_input;
    int num_inputs;
    int64_t row_bytes;        // Of its output.
    int64_t ring_offset = 0;  // Of the ring that it reads, in a thread's scratch.
  };
  using Progress = std::array<int64_t, 2 * kMostNodes>;  // The end of the rows in each ring.

  void Add(Stage stage);
  void ComputeInPieces(const KernelCall& call) const;
  void Compute(const KernelCall& call, std::byte* scratch, Progress& progress, size_t index,
               int64_t row, std::byte* output) const;

  int64_t batch_;
  int64_t width_;  // Of the output.
  DType dtype_;    // Of the last image so far.
  int64_t cost_ = 0;
  int64_t ring_bytes_ = 0;
  int64_t stage_bytes_ = 0;  // Of the scratch after the rings, which the stages use in turn.
  std::vector<Stage> stages_;
};

// The kernel of a node that runs alone. It must heed RowCall::columns.
template <RowKernel (*kBuild)(KernelSetup&), typename Desc>
Kernel ByRows(KernelSetup& setup, const Desc& /*desc*/) {
  Pipeline pipeline(setup);
  pipeline.Append(setup, kBuild(setup));
  return pipeline;
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_PIPELINE_H_
