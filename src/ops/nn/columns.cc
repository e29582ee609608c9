// im2col and col2im. Columns are (N, channels * taps, windows).
#include <algorithm>

#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/nn/convolution.h"

namespace opreg::ops {
namespace {

struct ColumnsParams {
  void Declare(Fields& fields) {
    fields.Required("kernel", window.kernel, "The extents of a window.").AtLeast(1);
    window.DeclareStrideAndPad(fields);
    window.DeclareDilate(fields);
  }
  void Check() {
    window.Complete();
    Shape(window.kernel).CheckLimits();
  }

  Shape ColumnsOf(const Shape& images) const {
    const Shape windows = ConvolvedExtents(window, Layout().Spatial(images));
    windows.CheckLimits();
    return {images[0], CheckedProduct({images[1], Shape(window.kernel).size()}), windows.size()};
  }
  Window Over(const Shape& images) const {
    const Shape spatial = Layout().Spatial(images);
    return window.Over(spatial, ConvolvedExtents(window, spatial));
  }

  WindowParams window;
};

struct ImagesParams : ColumnsParams {
  void Declare(Fields& fields) {
    fields.Required("output_size", size, "The spatial extents of the images.").AtLeast(1);
    ColumnsParams::Declare(fields);
  }
  void Check() {
    ColumnsParams::Check();
    Require(size.size() == window.kernel.size(), "output_size ", size, " does not fit kernel ",
            window.kernel);
  }
  Ints size;
};

Shape ColumnsShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<ColumnsParams>();
  RequireRank(shapes, 0, p.window.axes() + 2, p.window.axes() + 2);
  return p.ColumnsOf(shapes.in(0));
}

void InferImages(ShapeInference& shapes) {
  const auto& p = shapes.params<ImagesParams>();
  RequireRank(shapes, 0, 3, 3);
  const Shape columns = shapes.in(0);
  const int64_t channels = columns[1] / Shape(p.window.kernel).size();
  const Shape images = Layout().Compose(columns[0], channels, Shape(p.size));
  shapes.set_in(0, p.ColumnsOf(images));
  shapes.set_out(0, images);
}

// Calls visit(element of the images, element of the columns) for all pairs in one channel.
template <typename Visitor>
OPREG_HD void VisitChannel(const Window& window, int64_t channel, const Visitor& visit) {
  const int64_t windows = window.out_pixels();
  for (int64_t i = 0; i < windows; ++i) {
    window.ForEachTap(i, [&](int64_t pixel, int64_t tap) {
      visit(channel * window.in_pixels() + pixel, (channel * window.taps() + tap) * windows + i);
    });
  }
}

template <typename T>
Kernel BuildColumns(KernelSetup& setup) {
  const Shape& images = setup.in(0).shape;
  const Window window = setup.params<ColumnsParams>().Over(images);
  const int64_t size = CheckedProduct({window.taps(), window.out_pixels()});
  return ForEach(images.size(0, 2), size, [=] OPREG_HD(int64_t channel, const T* x, T* y) {
    for (int64_t i = 0; i < size; ++i) y[channel * size + i] = 0;
    VisitChannel(window, channel, [&](int64_t pixel, int64_t cell) { y[cell] = x[pixel]; });
  });
}

template <typename T>
Kernel BuildImages(KernelSetup& setup) {
  const Shape& images = setup.out().shape;
  const Window window = setup.params<ImagesParams>().Over(images);
  const int64_t size = window.in_pixels();
  return ForEach(images.size(0, 2), 10 * size, [=] OPREG_HD(int64_t channel, const T* x, T* y) {
    for (int64_t i = 0; i < size; ++i) y[channel * size + i] = 0;
    VisitChannel(window, channel, [&](int64_t pixel, int64_t cell) { y[pixel] += x[cell]; });
  });
}

}  // namespace

void RegisterColumns(Transaction& tx) {
  OpDef(tx, "im2col", "Lays each window of the images out as a column: (N, C * taps, windows).")
      .inputs({"data"})
      .params<ColumnsParams>()
      .output_shape(ColumnsShape)
      .real_kernel(BuildColumns<float>, BuildColumns<double>);

  OpDef(tx, "col2im", "Adds each element of the columns to the pixel that im2col takes it from.")
      .inputs({"data"})
      .params<ImagesParams>()
      .forward_shapes(InferImages)
      .real_kernel(BuildImages<float>, BuildImages<double>);
}

}  // namespace opreg::ops
