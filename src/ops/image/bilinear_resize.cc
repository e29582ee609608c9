#include "ops/image/bilinear_resize.h"

#include <algorithm>

#include "base/elements.h"
#include "base/vector_loop.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/image/interpolation.h"

namespace opreg::ops {
namespace {

struct BilinearResizeParams : ImageLayout {
  enum Mode { kSize, kOddScale, kLike, kEvenDown, kEvenUp, kOddDown, kOddUp };

  void Declare(Fields& fields) {
    fields.Optional("height", height, "The new height, unless it has a scale.").AtLeast(1);
    fields.Optional("width", width, "The new width, unless it has a scale.").AtLeast(1);
    fields.Optional("scale_height", scale_height, "The factor for the height.").AtLeast(0);
    fields.Optional("scale_width", scale_width, "The factor for the width. Only with scale_height.")
        .AtLeast(0);
    fields.Optional(
        "mode", mode,
        {"size", "odd_scale", "like", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"},
        "Where the new size comes from. odd_scale takes an odd n to (n - 1) * scale + 1; like "
        "copies the second input's size; the last four move to the next even or odd size.");
    fields.Optional("align_corners", align_corners,
                    "Whether the corner pixels' centres stay in place, rather than the edges.");
    DeclareLayout(fields);
  }
  void Check() {
    if (!scale_height) scale_width.reset();
    Require(scale_width || (mode != kOddScale && !(mode == kSize && scale_height)),
            "scaling needs both scale_height and scale_width");
  }
  int64_t num_inputs() const { return mode == kLike ? 2 : 1; }

  int64_t NewExtent(int64_t n, int64_t size, std::optional<float> scale) const {
    const auto scaled = [&](int64_t extent) {
      return std::min(ConvertElement<int64_t>(static_cast<float>(extent) * scale.value_or(1)),
                      kMaxExtent + 1);
    };
    const int64_t odd = n % 2;
    switch (mode) {
      case kOddScale:
        return scaled(n - odd) + odd;
      case kEvenDown:
        return n - odd;
      case kEvenUp:
        return n + odd;
      case kOddDown:
        return n - 1 + odd;
      case kOddUp:
        return n + 1 - odd;
      default:
        return scale ? scaled(n) : size;
    }
  }

  int64_t height = 1;
  int64_t width = 1;
  std::optional<float> scale_height;
  std::optional<float> scale_width;
  Mode mode = kSize;
  bool align_corners = true;
};

// The second input is NCHW in either layout: only its shape matters, so it is never transposed.
Shape ResizedShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<BilinearResizeParams>();
  for (int i = 0; i < shapes.num_inputs(); ++i) RequireRank(shapes, i, 4, 4);
  const Shape data = shapes.in(0);
  const Planes in = p.PlanesOf(data);
  p.RequirePixels(data);
  if (p.mode == BilinearResizeParams::kLike) {
    return p.Resized(data, shapes.in(1)[2], shapes.in(1)[3]);
  }
  const int64_t height = p.NewExtent(in.height, p.height, p.scale_height);
  const int64_t width = p.NewExtent(in.width, p.width, p.scale_width);
  Require(height > 0 && width > 0, "shape ", data, " would shrink to ", height, " by ", width);
  return p.Resized(data, height, width);
}

template <typename T>
Kernel BuildBilinearResize(KernelSetup& setup) {
  const auto& p = setup.params<BilinearResizeParams>();
  const Planes in = p.PlanesOf(setup.in(0).shape);
  const Planes out = p.PlanesOf(setup.out().shape);
  const AxisMap<T> rows(in.height, out.height, p.align_corners);
  const AxisMap<T> columns(in.width, out.width, p.align_corners);
  return ForEach(out.rows(), 8 * out.row_length(), [=] OPREG_HD(int64_t row, const T* x, T* y) {
    const Neighbours<T> vertical = rows(row % out.height);
    x += in.At(row / out.height, 0);
    y += row * out.row_length();
    for (int64_t column = 0; column < out.width; ++column, y += out.depth) {
      const Bilinear<T> sample(vertical, columns(column), in.width, in.depth);
      if (in.depth == 1) {
        *y = sample.Inside(x);
      } else {
        SetEach(y, in.depth, [=](int64_t c) { return sample.Inside(x + c); });
      }
    }
  });
}

ResizeDesc DescribeBilinearResize(const NodeView& node) {
  const auto& p = node.params<BilinearResizeParams>();
  const Planes in = p.PlanesOf(node.in(0).shape);
  const Planes out = p.PlanesOf(node.out().shape);
  return {
      in, out, {in.height, out.height, p.align_corners}, {in.width, out.width, p.align_corners}};
}

bool KeepsSize(const NodeView& node) { return node.in(0).shape == node.out().shape; }

}  // namespace

void RegisterBilinearResize(Transaction& tx) {
  OpDef(tx, "_contrib_BilinearResize2D", "Resizes images by linear interpolation along both axes.")
      .inputs({"data", "like"}, CountOf(&BilinearResizeParams::num_inputs))
      .params<BilinearResizeParams>()
      .output_shape(ResizedShape)
      .types(OutputTypeOfFirstInput)
      .ignored_inputs({1})
      .set(kIsView, KeepsSize)
      .set(kChannelsLast, SwitchLayout<BilinearResizeParams>)
      .primitive(DescribeBilinearResize)
      .real_kernel(BuildBilinearResize<float>, BuildBilinearResize<double>);
}

}  // namespace opreg::ops
