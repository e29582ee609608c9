// ROIAlign and RROIAlign: the mean of evenly spaced, interpolated samples in each bin of a region.
#include "ops/detection/roi_align.h"

#include <numbers>

#include "base/integers.h"
#include "base/vector_loop.h"
#include "opreg/primitive.h"

namespace opreg::ops {
namespace {

struct SampledParams : RegionParams {
  void DeclareSampling(Fields& fields, std::string_view key) {
    DeclareRegions(fields);
    fields.Optional(key, samples, "Samples along each side of a bin. By default one per cell.")
        .AtMost(kMaxSamples);
  }

  template <typename T>
  T SamplesAlong(T bin) const {
    return samples > 0 ? samples : std::ceil(bin);
  }

  int64_t samples = -1;
};

struct AlignParams : SampledParams {
  void Declare(Fields& fields) {
    DeclareSampling(fields, "sample_ratio");
    fields.Optional("position_sensitive", is_sensitive, "Whether each bin reads its own channels.");
    fields.Optional("aligned", is_aligned,
                    "Move regions by half a cell towards the origin, and let them be smaller than "
                    "a cell.");
  }
  void Check() const {
    RegionParams::Check();
    Require(!is_sensitive || layout == kNchw, "position_sensitive needs the layout NCHW");
  }

  bool is_sensitive = false;
  bool is_aligned = false;
};

Shape AlignedShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<AlignParams>();
  const Shape out = PooledRegions(shapes, p, p.size[0], p.size[1]);
  if (!p.is_sensitive) return out;
  const int64_t bins = p.size[0] * p.size[1];
  Require(out[1] % bins == 0, "position_sensitive needs as many channels for each of the ", bins,
          " bins, but the data has shape ", shapes.in(0));
  return out.With(1, out[1] / bins);
}

// The weight that each bin along one axis of a region gives to each cell. A cell's weight in a bin
// is the product of those along both axes, so the work does not grow with the number of samples.
// It lives in the caller's memory. Thread-compatible.
template <typename T>
class AxisWeights {
 public:
  struct Tap {
    int64_t cell;
    T weight;
  };
  static int64_t Bytes(int64_t bins, int64_t extent) {
    return CheckedProduct({bins, extent + 1, sizeof(Tap)});
  }

  AxisWeights(std::byte* memory, int64_t bins, int64_t extent)
      : taps_(reinterpret_cast<Tap*>(memory)), bins_(bins), extent_(extent) {}

  void Cover(T first, T last, const RoiAlignDesc& desc) {
    for (int64_t i = 0; i < bins_; ++i) {
      Weigh({desc, first, last, i, bins_, extent_}, taps_ + i * (extent_ + 1));
    }
  }

  // A list that ends at the first weight of 0.
  const Tap* operator[](int64_t bin) const { return taps_ + bin * (extent_ + 1); }

 private:
  void Weigh(const BinSamples<T>& samples, Tap* taps) const {
    Span cells = {extent_, 0};
    samples.ForEachTap([&](int64_t cell, T /*weight*/) {
      cells = {std::min(cells.begin, cell), std::max(cells.end, cell + 1)};
    });
    for (int64_t i = 0; i < cells.size(); ++i) taps[i] = {cells.begin + i, 0};
    samples.ForEachTap([&](int64_t cell, T weight) { taps[cell - cells.begin].weight += weight; });
    *std::remove_if(taps, taps + cells.size(), [](const Tap& tap) { return tap.weight == 0; }) = {
        0, 0};
  }

  Tap* taps_;
  int64_t bins_;
  int64_t extent_;
};

// One bin of one channel.
template <typename T, typename Tap>
T WeighCells(const T* plane, int64_t width, const Tap* rows, const Tap* columns) {
  T total = 0;
  for (; rows->weight != 0; ++rows) {
    const T* x = plane + rows->cell * width;
    T sum = 0;
    for (const Tap* h = columns; h->weight != 0; ++h) sum += h->weight * x[h->cell];
    total += rows->weight * sum;
  }
  return total;
}

template <typename T>
void AlignRegion(const RoiAlignDesc& p, const Regions& g, const T* image,
                 const AxisWeights<T>& rows, const AxisWeights<T>& columns, T* y) {
  const int64_t bins = g.out.height * g.out.width;
  for (int64_t plane = 0; plane < g.out.count; ++plane) {
    for (int64_t row = 0; row < g.out.height; ++row) {
      for (int64_t column = 0; column < g.out.width; ++column, y += g.out.depth) {
        const int64_t source = p.is_sensitive ? plane * bins + row * g.out.width + column : plane;
        if (g.in.depth == 1) {
          *y = WeighCells(image + g.in.At(source, 0), g.in.width, rows[row], columns[column]);
          continue;
        }
        for (const auto* v = rows[row]; v->weight != 0; ++v) {
          for (const auto* h = columns[column]; h->weight != 0; ++h) {
            const T* x = image + g.in.At(source, v->cell, h->cell);
            const T weight = v->weight * h->weight;
            SetEach(y, g.in.depth, [=](int64_t c) { return y[c] + weight * x[c]; });
          }
        }
      }
    }
  }
}

// Calls pool(image, region, output, scratch) with a cleared output for each valid region.
template <typename T, typename Pool>
Kernel ForEachRegion(const Regions& g, int64_t columns, const Pool& pool) {
  return [=](const KernelCall& call) {
    call.ParallelFor(g.count, 30 * g.out.size(),
                     [&](int64_t begin, int64_t end, std::byte* scratch) {
                       for (int64_t i = begin; i < end; ++i) {
                         const T* region = call.in<T>(1) + i * columns;
                         T* y = call.out<T>() + i * g.out.size();
                         std::fill_n(y, g.out.size(), T{0});
                         if (const T* image = g.ImageOf(call.in<T>(0), region))
                           pool(image, region, y, scratch);
                       }
                     });
  };
}

RoiAlignDesc DescribeAlign(const NodeView& node) {
  const auto& p = node.params<AlignParams>();
  return {Regions(node, p), p.scale, p.samples, p.is_sensitive, p.is_aligned};
}

template <typename T>
Kernel BuildAlign(KernelSetup& setup) {
  const RoiAlignDesc p = DescribeAlign(setup);
  const Regions g = p.regions;
  const int64_t half = std::max(AxisWeights<T>::Bytes(g.out.height, g.in.height),
                                AxisWeights<T>::Bytes(g.out.width, g.in.width));
  setup.ReserveLaneScratch(CheckedProduct({2, half}));
  return ForEachRegion<T>(g, kRegionColumns,
                          [=](const T* image, const T* region, T* y, std::byte* scratch) {
                            AxisWeights<T> rows(scratch, g.out.height, g.in.height);
                            AxisWeights<T> columns(scratch + half, g.out.width, g.in.width);
                            rows.Cover(region[2], region[4], p);
                            columns.Cover(region[1], region[3], p);
                            AlignRegion(p, g, image, rows, columns, y);
                          });
}

std::optional<ChannelsLast> UnlessSensitive(const NodeView& node) {
  return node.params<AlignParams>().is_sensitive ? std::nullopt
                                                 : RegionsChannelsLast<AlignParams>(node);
}

constexpr int64_t kRotatedColumns = 6;

struct RotatedParams : SampledParams {
  void Declare(Fields& fields) { DeclareSampling(fields, "sampling_ratio"); }
};

Shape RotatedShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<RotatedParams>();
  return PooledRegions(shapes, p, p.size[0], p.size[1], kRotatedColumns);
}

// The samples along one axis of a rotated region, measured from its centre.
template <typename T>
struct RotatedAxis {
  RotatedAxis(T side, int64_t bins, const RotatedParams& p, const Planes& in)
      : length(std::max<T>(side * p.scale, 1)), bin(length / bins) {
    const T wanted = p.SamplesAlong(bin);
    Require(wanted <= kMaxSamples + in.height + in.width, "a region with a side of ", side,
            " is far larger than the feature map, which is ", in.height, " by ", in.width);
    samples = static_cast<int64_t>(wanted);
  }
  T At(int64_t index, int64_t sample) const {
    return -length / 2 + index * bin + (sample + T{0.5}) * bin / samples;
  }

  T length;
  T bin;
  int64_t samples;
};

template <typename T>
void AlignRotated(const RotatedParams& p, const Regions& g, const T* image, const T* region, T* y) {
  const RotatedAxis<T> h(region[3], g.out.width, p, g.in);
  const RotatedAxis<T> v(region[4], g.out.height, p, g.in);
  const T angle = region[5] * std::numbers::pi / 180;
  const T cosine = std::cos(angle);
  const T sine = std::sin(angle);
  const T weight = T{1} / (h.samples * v.samples);
  for (int64_t bin = 0; bin < g.out.height * g.out.width; ++bin) {
    for (int64_t i = 0; i < v.samples * h.samples; ++i) {
      const T down = v.At(bin / g.out.width, i / h.samples);
      const T along = h.At(bin % g.out.width, i % h.samples);
      const Bilinear<T> sample(
          Around(down * cosine - along * sine + region[2] * p.scale, g.in.height),
          Around(along * cosine + down * sine + region[1] * p.scale, g.in.width), g.in.width,
          g.in.depth);
      if (sample.is_outside()) continue;
      for (int64_t plane = 0; plane < g.in.count; ++plane) {
        const T* x = image + g.in.At(plane, 0);
        T* sum = y + g.out.At(plane, 0, bin);
        SetEach(sum, g.in.depth, [&](int64_t c) { return sum[c] + weight * sample.Inside(x + c); });
      }
    }
  }
}

template <typename T>
Kernel BuildRotated(KernelSetup& setup) {
  const auto& p = setup.params<RotatedParams>();
  const Regions g(setup, p);
  return ForEachRegion<T>(g, kRotatedColumns,
                          [=](const T* image, const T* region, T* y, std::byte* /*scratch*/) {
                            AlignRotated(p, g, image, region, y);
                          });
}

}  // namespace

void RegisterRoiAlign(Transaction& tx) {
  OpDef(tx, "_contrib_ROIAlign",
        "The mean of interpolated samples in each bin of each region (image, left, top, right, "
        "bottom).")
      .inputs({"data", "rois"})
      .params<AlignParams>()
      .output_shape(AlignedShape)
      .set(kChannelsLast, UnlessSensitive)
      .primitive(DescribeAlign)
      .real_kernel(BuildAlign<float>, BuildAlign<double>);

  OpDef(tx, "_contrib_RROIAlign",
        "ROIAlign for rotated regions: (image, x, y, width, height, degrees).")
      .inputs({"data", "rois"})
      .params<RotatedParams>()
      .output_shape(RotatedShape)
      .set(kChannelsLast, RegionsChannelsLast<RotatedParams>)
      .real_kernel(BuildRotated<float>, BuildRotated<double>);
}

}  // namespace opreg::ops
