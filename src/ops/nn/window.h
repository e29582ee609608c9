// The geometry that convolution and pooling share.
#ifndef OPREG_OPS_NN_WINDOW_H_
#define OPREG_OPS_NN_WINDOW_H_

#include <algorithm>
#include <string_view>

#include "opreg/params.h"
#include "opreg/shape.h"

namespace opreg::ops {

inline constexpr int kMaxSpatialAxes = 3;

// A half-open range of indices.
struct Span {
  OPREG_HD int64_t size() const { return end > begin ? end - begin : 0; }
  int64_t begin;
  int64_t end;
};

// A window that slides along one axis. At position `at`, tap k reads Start(at) + k * dilate.
struct Slide {
  OPREG_HD int64_t Start(int64_t at) const { return at * stride - pad; }
  OPREG_HD int64_t reach() const { return dilate * (kernel - 1) + 1; }
  // The taps that fall on the input, not on its padding.
  OPREG_HD Span Taps(int64_t at) const {
    const int64_t start = Start(at);
    const int64_t end = start < in ? (in - start + dilate - 1) / dilate : 0;
    return {start < 0 ? (dilate - 1 - start) / dilate : 0, end < kernel ? end : kernel};
  }

  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilate = 1;
  int64_t pad = 0;
};

// Always three axes: an image has a depth of 1, and a sequence also a height of 1.
struct Window {
  OPREG_HD int64_t in_pixels() const { return depth.in * height.in * width.in; }
  OPREG_HD int64_t out_pixels() const { return depth.out * height.out * width.out; }
  OPREG_HD int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }

  // Calls visit(input pixel, tap) for each tap of an output pixel that falls on the input. Taps
  // count modulo 2^64, since only a pooling window, which has no use for them, can have more.
  template <typename Visitor>
  OPREG_HD void ForEachTap(int64_t pixel, const Visitor& visit) const {
    const int64_t x = pixel % width.out;
    const int64_t y = pixel / width.out % height.out;
    const int64_t z = pixel / width.out / height.out;
    const Span along = width.Taps(x);
    const Span down = height.Taps(y);
    const Span deep = depth.Taps(z);
    for (int64_t i = deep.begin; i < deep.end; ++i) {
      for (int64_t j = down.begin; j < down.end; ++j) {
        const int64_t row =
            (depth.Start(z) + i * depth.dilate) * height.in + height.Start(y) + j * height.dilate;
        for (int64_t k = along.begin; k < along.end; ++k) {
          visit(row * width.in + width.Start(x) + k * width.dilate,
                static_cast<int64_t>(static_cast<uint64_t>(i * height.kernel + j) * width.kernel +
                                     k));
        }
      }
    }
  }

  Slide depth;
  Slide height;
  Slide width;
};

// The attributes of a window. After Complete, each has one number for each spatial axis.
struct WindowParams {
  void DeclareStrideAndPad(Fields& fields) {
    fields.Optional("stride", stride, "The step between windows. By default 1.").AtLeast(0);
    fields.Optional("pad", pad, "Padding on both sides. By default 0.").AtLeast(0);
  }
  void DeclareDilate(Fields& fields) {
    fields.Optional("dilate", dilate, "The step between taps. By default 1.").AtLeast(1);
  }

  void Complete() {
    Require(axes() >= 1 && axes() <= kMaxSpatialAxes, "kernel ", kernel, " must have 1 to 3 axes");
    const auto complete = [&](std::string_view key, Ints& values, int64_t fallback) {
      // Old files list two-axis defaults whatever the kernel is.
      if (std::all_of(values.begin(), values.end(), [&](int64_t v) { return v == fallback; })) {
        values.assign(axes(), fallback);
      }
      Require(values.size() == kernel.size(), key, " ", values, " does not fit kernel ", kernel);
    };
    complete("stride", stride, 1);
    complete("dilate", dilate, 1);
    complete("pad", pad, 0);
    for (int axis = 0; axis < axes(); ++axis) {
      Require(kernel[axis] > 0 && stride[axis] > 0, "kernel ", kernel, " and stride ", stride,
              " must be positive");
    }
  }

  int axes() const { return static_cast<int>(kernel.size()); }
  Slide Along(int axis, int64_t in, int64_t out = 1) const {
    return {in, out, kernel[axis], stride[axis], dilate[axis], pad[axis]};
  }
  // `in` and `out` are spatial extents.
  Window Over(const Shape& in, const Shape& out) const {
    const auto slide = [&](int axis) {
      return axis < 0 ? Slide() : Along(axis, in[axis], out[axis]);
    };
    return {slide(axes() - 3), slide(axes() - 2), slide(axes() - 1)};
  }

  Ints kernel;
  Ints stride;
  Ints dilate;
  Ints pad;
};

// The attribute "layout". Only the place of the channels matters.
struct Layout {
  enum Name { kNone, kNcw, kNchw, kNcdhw, kNwc, kNhwc, kNdhwc };
  static Layout WithChannelsLast(int rank) {
    return {rank == 3 ? kNwc : rank == 4 ? kNhwc : kNdhwc};
  }
  // The same as a change to a node's attributes.
  static AttrDict ChangeToChannelsLast(int rank) {
    return {{"layout", rank == 3 ? "NWC" : rank == 4 ? "NHWC" : "NDHWC"}};
  }

  void Declare(Fields& fields, std::string_view key = "layout") {
    fields.Optional(key, name, {"None", "NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"},
                    "The order of the axes. By default the channels are second.");
  }
  bool channels_last() const { return name >= kNwc; }

  int ChannelAxis(const Shape& shape) const { return channels_last() ? shape.rank() - 1 : 1; }
  int64_t Channels(const Shape& shape) const { return shape[ChannelAxis(shape)]; }
  Shape Spatial(const Shape& shape) const { return shape.Without(ChannelAxis(shape)).Without(0); }
  Shape Compose(int64_t batch, int64_t channels, const Shape& spatial) const {
    return spatial.Inserting(0, batch).Inserting(channels_last() ? spatial.rank() + 1 : 1,
                                                 channels);
  }

  Name name = kNone;
};

// Where element (item, channel, pixel) of a batch lies, in either layout.
struct ImageIndex {
  ImageIndex(const Shape& shape, Layout layout)
      : channels(layout.Channels(shape)),
        pixels(layout.Spatial(shape).size()),
        channel_stride(layout.channels_last() ? 1 : pixels),
        pixel_stride(layout.channels_last() ? channels : 1) {}

  struct Place {
    int64_t item;
    int64_t channel;
    int64_t pixel;
  };
  OPREG_HD int64_t operator()(int64_t item, int64_t channel, int64_t pixel) const {
    return item * channels * pixels + channel * channel_stride + pixel * pixel_stride;
  }
  OPREG_HD Place Locate(int64_t index) const {
    return {index / (channels * pixels), index / channel_stride % channels,
            index / pixel_stride % pixels};
  }

  int64_t channels;
  int64_t pixels;
  int64_t channel_stride;
  int64_t pixel_stride;
};

}  // namespace opreg::ops

#endif  // OPREG_OPS_NN_WINDOW_H_
