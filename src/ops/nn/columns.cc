// im2col and col2im. Columns are (N, channels * taps, windows).
#include <algorithm>

#include "base/integers.h"
#include "base/vector_loop.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/nn/convolution.h"
#include "ops/nn/tap_windows.h"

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

// Calls visit(element of the images, element of the columns, count) for all pairs in one channel, a
// row of windows at a time. Along that, the elements of the images are a stride apart.
template <typename Visitor>
void VisitChannel(const Window& w, int64_t channel, const Visitor& visit) {
  for (int64_t tap = 0; tap < w.taps(); ++tap) {
    const int64_t i = tap / w.width.kernel / w.height.kernel;
    const int64_t j = tap / w.width.kernel % w.height.kernel;
    const int64_t k = tap % w.width.kernel;
    const Span deep = WindowsOfTap(w.depth, i, {0, w.depth.in});
    const Span down = WindowsOfTap(w.height, j, {0, w.height.in});
    const Span along = WindowsOfTap(w.width, k, {0, w.width.in});
    for (int64_t z = deep.begin; z < deep.end && along.size() > 0; ++z) {
      const int64_t plane = channel * w.depth.in + w.depth.Start(z) + i * w.depth.dilate;
      for (int64_t y = down.begin; y < down.end; ++y) {
        const int64_t row = plane * w.height.in + w.height.Start(y) + j * w.height.dilate;
        const int64_t cells = ((channel * w.taps() + tap) * w.depth.out + z) * w.height.out + y;
        visit(row * w.width.in + w.width.Start(along.begin) + k * w.width.dilate,
              cells * w.width.out + along.begin, along.size());
      }
    }
  }
}

template <typename T>
Kernel BuildColumns(KernelSetup& setup) {
  const Shape& images = setup.in(0).shape;
  const Window window = setup.params<ColumnsParams>().Over(images);
  const int64_t size = CheckedProduct({window.taps(), window.out_pixels()});
  const int64_t stride = window.width.stride;
  return ForEach(images.size(0, 2), size, [=](int64_t channel, const T* x, T* y) {
    std::fill_n(y + channel * size, size, T{0});
    VisitChannel(window, channel, [=](int64_t pixel, int64_t cell, int64_t count) {
      SetEach(y + cell, count, [=](int64_t i) { return x[pixel + i * stride]; });
    });
  });
}

template <typename T>
Kernel BuildImages(KernelSetup& setup) {
  const Shape& images = setup.out().shape;
  const Window window = setup.params<ImagesParams>().Over(images);
  const int64_t size = window.in_pixels();
  const int64_t stride = window.width.stride;
  return ForEach(images.size(0, 2), 10 * size, [=](int64_t channel, const T* x, T* y) {
    std::fill_n(y + channel * size, size, T{0});
    VisitChannel(window, channel, [=](int64_t pixel, int64_t cell, int64_t count) {
      if (stride == 1) {
        return SetEach(y + pixel, count, [=](int64_t i) { return y[pixel + i] + x[cell + i]; });
      }
      for (int64_t i = 0; i < count; ++i) y[pixel + i * stride] += x[cell + i];
    });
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
