// Lets one kernel serve both NCHW and NHWC tensors.
#ifndef OPREG_OPS_COMMON_IMAGE_LAYOUT_H_
#define OPREG_OPS_COMMON_IMAGE_LAYOUT_H_

#include <optional>

#include "opreg/op_traits.h"
#include "opreg/params.h"

namespace opreg::ops {

// A 4-D tensor seen as (count, height, width, depth). With NCHW each channel of each image is a
// plane of depth 1; with NHWC each image is a plane whose depth is its channels.
struct Planes {
  OPREG_HD int64_t rows() const { return count * height; }
  OPREG_HD int64_t row_length() const { return width * depth; }
  OPREG_HD int64_t size() const { return rows() * row_length(); }
  OPREG_HD int64_t At(int64_t plane, int64_t y, int64_t x = 0) const {
    return ((plane * height + y) * width + x) * depth;
  }

  int64_t count;
  int64_t height;
  int64_t width;
  int64_t depth;
};

// A base for parameters. MXNet's operators lack this one: it is the layout pass that sets it.
struct ImageLayout {
  enum Order { kNchw, kNhwc };

  void DeclareLayout(Fields& fields) {
    fields.Optional("layout", layout, {"NCHW", "NHWC"}, "The order of the axes. An extension.");
  }

  int channel_axis() const { return layout == kNhwc ? 3 : 1; }
  int height_axis() const { return layout == kNhwc ? 1 : 2; }
  int width_axis() const { return height_axis() + 1; }

  void RequirePixels(const Shape& shape) const {
    Require(shape[height_axis()] > 0 && shape[width_axis()] > 0, "the images in shape ", shape,
            " are empty");
  }
  Shape Resized(const Shape& shape, int64_t height, int64_t width) const {
    return shape.With(height_axis(), height).With(width_axis(), width);
  }
  Planes PlanesOf(const Shape& shape) const {
    return {shape.size(0, height_axis()), shape[height_axis()], shape[width_axis()],
            shape.size(width_axis() + 1, 4)};
  }

  Order layout = kNchw;
};

// The kChannelsLast rule for parameters that have this base. Only input 0 is an image.
template <typename Params>
std::optional<ChannelsLast> SwitchLayout(const NodeView& node) {
  if (node.params<Params>().layout == ImageLayout::kNhwc) return std::nullopt;
  return ChannelsLast{.changes = {{"layout", "NHWC"}}, .inputs = {0}};
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_COMMON_IMAGE_LAYOUT_H_
