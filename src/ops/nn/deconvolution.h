// Deconvolution: each input pixel adds a weighted patch to the output. Its window is that of the
// convolution that it reverses, so here a Slide's `in` is the output and its `out` the input.
#ifndef OPREG_OPS_NN_DECONVOLUTION_H_
#define OPREG_OPS_NN_DECONVOLUTION_H_

#include "base/integers.h"
#include "ops/nn/window.h"

namespace opreg::ops {

// Calls visit(input, tap) for each patch that covers position `at` of the output.
template <typename Visitor>
OPREG_HD void ForEachCover(const Slide& slide, int64_t at, const Visitor& visit) {
  const int64_t nearest = at + slide.pad - slide.reach() + 1;
  for (int64_t i = nearest > 0 ? CeilDiv(nearest, slide.stride) : 0;
       i < slide.out && slide.Start(i) <= at; ++i) {
    const int64_t distance = at - slide.Start(i);
    if (distance % slide.dilate == 0) visit(i, distance / slide.dilate);
  }
}

template <typename Visitor>
OPREG_HD void ForEachCover(const Window& w, int64_t pixel, const Visitor& visit) {
  ForEachCover(w.depth, pixel / w.width.in / w.height.in, [&](int64_t z, int64_t i) {
    ForEachCover(w.height, pixel / w.width.in % w.height.in, [&](int64_t y, int64_t j) {
      ForEachCover(w.width, pixel % w.width.in, [&](int64_t x, int64_t k) {
        visit((z * w.height.out + y) * w.width.out + x,
              (i * w.height.kernel + j) * w.width.kernel + k);
      });
    });
  });
}

// "_opreg_overlap_add" sums patches, whose channels are (tap, channel), into an image.
struct OverlapAddParams {
  static constexpr const char* kKind = "overlap add";
  void Declare(Fields& fields) {
    fields.Required("kernel", window.kernel, "The extents of a patch.").AtLeast(1);
    window.DeclareStrideAndPad(fields);
    window.DeclareDilate(fields);
    fields.Required("size", size, "The extents of the output.").AtLeast(1);
    layout.Declare(fields);
  }
  void Check() {
    window.Complete();
    Require(size.size() == window.kernel.size(), "size ", size, " does not fit kernel ",
            window.kernel);
  }
  WindowParams window;
  Ints size;
  Layout layout;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_DECONVOLUTION_H_
