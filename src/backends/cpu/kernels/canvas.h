// A convolution as a matrix product whose rows are output pixels. The windows are not copied out:
// channels-last, a window is a few contiguous runs of the input, and the micro-kernel reads those.
#ifndef OPREG_BACKENDS_CPU_KERNELS_CANVAS_H_
#define OPREG_BACKENDS_CPU_KERNELS_CANVAS_H_

#include <optional>

#include "backends/cpu/kernels/fused_conv.h"
#include "backends/cpu/kernels/gemm.h"

namespace opreg::cpu {

// The input as the product reads it: channels-last, with its padding written out. It counts in the
// words of a Gemm. Immutable and thread-safe.
struct Canvas {
  // Padding that dwarfs both the input and the output, as a huge dilation has, is not worth it.
  static bool IsModest(const FusedConv& conv);

  explicit Canvas(const FusedConv& convolution, int64_t word_terms = 1);

  // The product of one group, for all pixels or for one row of them.
  Gemm MakeGemm(const GemmRoutines& simd, int64_t columns, bool is_by_rows) const;

  // For groups with one vector of filters, and a routine that slides along a row. It reads the
  // weights as a Gemm packs one panel. What is left to fill in is those, the epilogue and the
  // output.
  bool IsNarrow(const GemmRoutines& simd) const;
  NarrowRow LocateNarrowRow(const float* canvas, int64_t output_row) const;

  bool is_padded() const {
    return conv.window.depth.pad > 0 || conv.window.height.pad > 0 || conv.window.width.pad > 0;
  }
  int64_t rows() const { return conv.batch * item / row; }  // Through all planes and items.
  // The element of the input at which one of those starts, or nothing if it is all padding.
  std::optional<int64_t> SourceOfRow(int64_t index) const;

  // Near the edge of a small image, or with a large dilation, many runs of a window are all
  // padding.
  bool CanSkipPadding() const;
  // A Gemm::LocateRows for some consecutive output pixels. `live_runs` needs CanSkipPadding().
  void LocateWindows(int64_t first, int64_t count, int64_t* offsets,
                     uint64_t* live_runs = nullptr) const;
  int64_t OffsetOfTap(int64_t z, int64_t y, int64_t x) const {
    const ops::Window& w = conv.window;
    return z * w.depth.dilate * plane + y * w.height.dilate * row + x * w.width.dilate * pixel;
  }

  FusedConv conv;
  int64_t terms_per_word;
  int64_t taps_per_run;
  // Of a group in a pixel. They fill whole words, unless all windows start on one anyway.
  int64_t terms;
  int64_t run_length;
  // Strides.
  int64_t group;
  int64_t pixel;
  int64_t step;  // From one window to the next.
  int64_t row;
  int64_t plane;
  int64_t item;
};

// The filters without their scale, as `gemm` packs those of one group. The model keeps only these.
Derived RepackFilters(KernelSetup& setup, const FusedConv& conv, const Gemm& gemm);

// Groups with fewer filters than a vector has lanes are joined, as many as fit.
FusedConv WithWiderGroups(FusedConv conv);

// Calls run(group, first piece, end piece) for the pieces [begin, end) of all groups' products. The
// groups take turns, since their channels share cache lines.
template <typename Run>
void ForEachGroupsPieces(int64_t groups, int64_t begin, int64_t end, const Run& run) {
  if (groups == 1) return run(0, begin, end);
  for (int64_t i = begin; i < end; ++i) run(i % groups, i / groups, i / groups + 1);
}

}  // namespace opreg::cpu

#endif  // OPREG_BACKENDS_CPU_KERNELS_CANVAS_H_
