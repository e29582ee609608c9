// What the operators that pool regions of interest have in common. Input 0 is a batch of feature
// maps. Input 1 has a row for each region, which starts with the index of its image; a region whose
// image does not exist gives zeros.
#ifndef OPREG_OPS_DETECTION_REGIONS_H_
#define OPREG_OPS_DETECTION_REGIONS_H_

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/nn/window.h"

namespace opreg::ops {

inline constexpr int64_t kRegionColumns = 5;  // The image, then left, top, right and bottom.
// The most samples per axis of a bin that a model may ask for. Real ones ask for 4 at most.
inline constexpr int64_t kMaxSamples = 256;

inline void DeclareSpatialScale(Fields& fields, float& scale) {
  fields.Required("spatial_scale", scale, "Cells of the feature map per unit of the regions.")
      .AtLeast(0);
}

struct RegionParams : ImageLayout {
  void DeclareRegions(Fields& fields) {
    fields.Required("pooled_size", size, "Bins per region, (height, width).").AtLeast(1);
    DeclareSpatialScale(fields, scale);
    DeclareLayout(fields);
  }
  void Check() const {
    Require(size.size() == 2, "pooled_size must have 2 numbers, but is ", size);
  }

  Ints size;
  float scale = 1;
};

// The shape of the result if it keeps the channels.
inline Shape PooledRegions(const ShapeInference& shapes, const ImageLayout& layout, int64_t height,
                           int64_t width, int64_t columns = kRegionColumns) {
  RequireRank(shapes, 0, 4, 4);
  RequireRank(shapes, 1, 2, 2);
  layout.RequirePixels(shapes.in(0));
  Require(shapes.in(1)[1] == columns, "rois must have ", columns, " columns, but has shape ",
          shapes.in(1));
  return layout.Resized(shapes.in(0), height, width).With(0, shapes.in(1)[0]);
}

// The geometry of a node, in either layout. Trivially copyable.
struct Regions {
  Regions(const NodeView& node, const ImageLayout& layout)
      : images(node.in(0).shape[0]),
        count(node.in(1).shape[0]),
        in(layout.PlanesOf(node.in(0).shape.With(0, 1))),
        out(layout.PlanesOf(node.out().shape.With(0, 1))) {}

  // Null if there is no such image.
  template <typename T>
  OPREG_HD const T* ImageOf(const T* data, const T* region) const {
    const auto index = ConvertElement<int64_t>(region[0]);
    return index >= 0 && index < images ? data + index * in.size() : nullptr;
  }

  int64_t images;
  int64_t count;
  Planes in;   // Of one image.
  Planes out;  // Of one region.
};

// The kChannelsLast rule. With NHWC all channels share the work of finding a cell, which pays for
// transposing the feature maps unless the regions are few.
template <typename Params>
std::optional<ChannelsLast> RegionsChannelsLast(const NodeView& node) {
  constexpr int64_t kMostCellsPerBin = 16;
  std::optional<ChannelsLast> way = SwitchLayout<Params>(node);
  const Shape& maps = node.in(0).shape;
  if (way) {
    way->preferred =
        maps[1] >= kManyChannels && maps.size() / kMostCellsPerBin <= node.out().shape.size();
  }
  return way;
}

// The cells that [from, to) touches, on an axis with `extent` of them.
template <typename T>
OPREG_HD Span CellsTouched(T from, T to, int64_t extent) {
  const auto clip = [&](T at) {
    return std::clamp<int64_t>(ConvertElement<int64_t>(at), 0, extent);
  };
  return {clip(std::floor(from)), clip(std::ceil(to))};
}

}  // namespace opreg::ops

#endif  // OPREG_OPS_DETECTION_REGIONS_H_
