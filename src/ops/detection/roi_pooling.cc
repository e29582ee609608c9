// ROIPooling, PSROIPooling and DeformablePSROIPooling, which all round a region's corners.
#include "ops/detection/roi_pooling.h"

#include <limits>

#include "base/integers.h"
#include "base/vector_loop.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/image/interpolation.h"

namespace opreg::ops {
namespace {

struct MaxPoolingParams : RegionParams {
  void Declare(Fields& fields) { DeclareRegions(fields); }
};

void InferMaxPooling(ShapeInference& shapes) {
  const auto& p = shapes.params<MaxPoolingParams>();
  for (int i = 0; i < 2; ++i) shapes.set_out(i, PooledRegions(shapes, p, p.size[0], p.size[1]));
}

// For each channel of a plane, the largest value in a bin and its place in the plane.
template <typename T>
OPREG_HD void MaxOfBin(const Planes& in, const T* plane, Span rows, Span columns, T* y, T* place) {
  const bool is_empty = rows.size() == 0 || columns.size() == 0;
  for (int64_t c = 0; c < in.depth; ++c) {
    y[c] = is_empty ? 0 : std::numeric_limits<T>::lowest();
    place[c] = -1;
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const T* x = plane + in.At(0, row, column);
      const T here = row * in.width + column;
      SetEach(place, in.depth, [&](int64_t c) {
        const T before = place[c];
        return x[c] > y[c] ? here : before;
      });
      SetEach(y, in.depth, [&](int64_t c) { return std::max(T{y[c]}, T{x[c]}); });
    }
  }
}

RoiPoolDesc DescribeMaxPooling(const NodeView& node) {
  const auto& p = node.params<MaxPoolingParams>();
  return {Regions(node, p), p.scale};
}

template <typename T>
Kernel BuildMaxPooling(KernelSetup& setup) {
  const RoiPoolDesc desc = DescribeMaxPooling(setup);
  const Regions g = desc.regions;
  const T scale = desc.scale;
  return ForEach(g.count * g.out.rows(), 20 * g.out.row_length(),
                 [=] OPREG_HD(int64_t row, const T* data, const T* regions, T* y, T* place) {
                   const T* region = regions + row / g.out.rows() * kRegionColumns;
                   const T* image = g.ImageOf(data, region);
                   const T* plane =
                       image ? image + g.in.At(row % g.out.rows() / g.out.height, 0) : nullptr;
                   const Span rows = image ? MaxBin(region[2] * scale, region[4] * scale,
                                                    row % g.out.height, g.out.height, g.in.height)
                                           : Span{0, 0};
                   for (int64_t bin = 0; bin < g.out.width; ++bin) {
                     const Span columns =
                         MaxBin(region[1] * scale, region[3] * scale, bin, g.out.width, g.in.width);
                     const int64_t at = g.out.At(0, row, bin);
                     MaxOfBin(g.in, plane, rows, columns, y + at, place + at);
                   }
                 });
}

struct SensitiveParams {
  void Declare(Fields& fields) {
    DeclareSpatialScale(fields, scale);
    fields.Required("output_dim", channels, "The channels of the result.").AtLeast(1);
    fields.Required("pooled_size", bins, "Bins along each side of a region.").AtLeast(1);
    fields
        .Optional("group_size", groups,
                  "Parts along each side that have their own channels; 0 for pooled_size.")
        .AtLeast(0);
  }
  void Check() {
    if (groups == 0) groups = bins;
  }

  float scale = 1;
  int64_t channels = 1;
  int64_t bins = 1;
  int64_t groups = 0;
};

struct DeformableParams : SensitiveParams {
  void Declare(Fields& fields) {
    SensitiveParams::Declare(fields);
    fields
        .Optional("part_size", parts,
                  "Parts along each side that have their own shift; 0 for pooled_size.")
        .AtLeast(0);
    fields.Optional("sample_per_part", samples, "Samples along each side of a bin.")
        .AtLeast(1)
        .AtMost(kMaxSamples);
    fields.Optional("trans_std", shift_unit, "The unit of the shifts, as a share of the region.");
    fields.Optional("no_trans", no_shifts, "Whether the third input is absent.");
  }
  void Check() {
    SensitiveParams::Check();
    if (parts == 0) parts = bins;
  }
  int64_t num_inputs() const { return no_shifts ? 2 : 3; }

  int64_t parts = 0;
  int64_t samples = 1;
  float shift_unit = 0;
  bool no_shifts = false;
};

template <typename Params>
void InferSensitive(ShapeInference& shapes) {
  const auto& p = shapes.params<Params>();
  const Shape out = PooledRegions(shapes, {}, p.bins, p.bins).With(1, p.channels);
  const int64_t needed = CheckedProduct({p.channels, p.groups, p.groups});
  Require(shapes.in(0)[1] >= needed, "output_dim and group_size need ", needed,
          " channels, but the data has shape ", shapes.in(0));
  for (int i = 0; i < shapes.num_outputs(); ++i) shapes.set_out(i, out);
}

void InferDeformable(ShapeInference& shapes) {
  InferSensitive<DeformableParams>(shapes);
  const auto& p = shapes.params<DeformableParams>();
  if (p.no_shifts) return;
  shapes.set_in(2, {shapes.in(1)[0], kUnknownExtent, p.parts, p.parts});
  const int64_t shifts = shapes.in(2)[1];
  Require(shifts > 0 && shifts % 2 == 0 && p.channels % (shifts / 2) == 0,
          "trans must have 2 channels for each class, and classes that divide output_dim ",
          p.channels, ", but has shape ", shapes.in(2));
}

// One axis of a position-sensitive region.
template <typename T>
struct Side {
  OPREG_HD Side(T first, T last, const SensitiveParams& p, T margin)
      : start(std::round(first) * p.scale - margin),
        length(std::max<T>((std::round(last) + 1) * p.scale - margin - start, 0.1)),
        bin(length / p.bins) {}
  OPREG_HD T StartOf(int64_t index) const { return index * bin + start; }

  T start;
  T length;
  T bin;
};

// What one element of a position-sensitive result stands for.
template <typename T>
struct SensitiveBin {
  OPREG_HD SensitiveBin(int64_t index, const SensitiveParams& p, const Regions& g, const T* data,
                        const T* regions)
      : column(index % p.bins),
        row(index / p.bins % p.bins),
        channel(index / p.bins / p.bins % p.channels),
        region(index / g.out.size()),
        corners(regions + region * kRegionColumns + 1),
        plane(g.ImageOf(data, corners - 1)) {
    const auto group = [&](int64_t bin) { return bin * p.groups / p.bins; };
    if (plane) plane += g.in.At((channel * p.groups + group(row)) * p.groups + group(column), 0);
  }

  int64_t column;
  int64_t row;
  int64_t channel;
  int64_t region;
  const T* corners;
  const T* plane;  // Null if there is no such image.
};

template <typename T>
Kernel BuildSensitive(KernelSetup& setup) {
  const auto p = setup.params<SensitiveParams>();
  const Regions g(setup, {});
  return ForEach(setup.out().shape.size(), 100,
                 [=] OPREG_HD(int64_t i, const T* data, const T* regions, T* y) {
                   const SensitiveBin<T> bin(i, p, g, data, regions);
                   const Side<T> h(bin.corners[0], bin.corners[2], p, 0);
                   const Side<T> v(bin.corners[1], bin.corners[3], p, 0);
                   const Span rows =
                       CellsTouched(v.StartOf(bin.row), v.StartOf(bin.row + 1), g.in.height);
                   const Span columns =
                       CellsTouched(h.StartOf(bin.column), h.StartOf(bin.column + 1), g.in.width);
                   y[i] = 0;
                   if (bin.plane == nullptr || rows.size() * columns.size() == 0) return;
                   T sum = 0;
                   for (int64_t row = rows.begin; row < rows.end; ++row) {
                     for (int64_t column = columns.begin; column < columns.end; ++column) {
                       sum += bin.plane[row * g.in.width + column];
                     }
                   }
                   y[i] = sum / (rows.size() * columns.size());
                 });
}

// Samples that are over half a cell outside do not count.
template <typename T>
OPREG_HD Neighbours<T> NearOrNone(T position, int64_t extent) {
  const bool is_near = position >= T{-0.5} && position <= extent - T{0.5};
  return is_near ? Neighbours<T>::Clamped(position, extent) : Neighbours<T>::None();
}

template <typename T>
Kernel BuildDeformable(KernelSetup& setup) {
  const auto p = setup.params<DeformableParams>();
  const Regions g(setup, {});
  const int64_t classes = p.no_shifts ? 1 : setup.in(2).shape[1] / 2;
  return ForEach(
      setup.out().shape.size(), 100 + 30 * p.samples * p.samples,
      [=] OPREG_HD(int64_t i, const T* data, const T* regions, const T* shifts, T* y, T* counts) {
        const SensitiveBin<T> bin(i, p, g, data, regions);
        const Side<T> h(bin.corners[0], bin.corners[2], p, 0.5);
        const Side<T> v(bin.corners[1], bin.corners[3], p, 0.5);
        T left = h.StartOf(bin.column);
        T top = v.StartOf(bin.row);
        if (shifts != nullptr) {
          const auto part = [&](int64_t index) { return index * p.parts / p.bins; };
          const int64_t pair = bin.region * classes + bin.channel / (p.channels / classes);
          shifts += (2 * pair * p.parts + part(bin.row)) * p.parts + part(bin.column);
          left += shifts[0] * p.shift_unit * h.length;
          top += shifts[p.parts * p.parts] * p.shift_unit * v.length;
        }
        T sum = 0;
        int64_t count = 0;
        for (int64_t row = 0; row < p.samples && bin.plane != nullptr; ++row) {
          const auto vertical = NearOrNone(top + row * (v.bin / p.samples), g.in.height);
          for (int64_t column = 0; column < p.samples; ++column) {
            const Bilinear<T> sample(
                vertical, NearOrNone(left + column * (h.bin / p.samples), g.in.width), g.in.width);
            sum += sample(bin.plane);
            count += sample.is_outside() ? 0 : 1;
          }
        }
        y[i] = count > 0 ? sum / count : 0;
        counts[i] = count;
      });
}

}  // namespace

void RegisterRoiPooling(Transaction& tx) {
  OpDef(tx, "ROIPooling",
        "The maximum in each bin of each region (image, left, top, right, bottom).")
      .aliases({"_npx_roi_pooling"})
      .inputs({"data", "rois"})
      .params<MaxPoolingParams>()
      .outputs({"output", "maxidx"})
      .visible_outputs(1)
      .forward_shapes(InferMaxPooling)
      .set(kChannelsLast, RegionsChannelsLast<MaxPoolingParams>)
      .primitive(DescribeMaxPooling)
      .real_kernel(BuildMaxPooling<float>, BuildMaxPooling<double>);

  OpDef(tx, "_contrib_PSROIPooling",
        "The mean in each bin of each region. Each part of a region reads its own channels.")
      .inputs({"data", "rois"})
      .params<SensitiveParams>()
      .forward_shapes(InferSensitive<SensitiveParams>)
      .real_kernel(BuildSensitive<float>, BuildSensitive<double>);

  OpDef(tx, "_contrib_DeformablePSROIPooling",
        "PSROIPooling over interpolated samples, with bins that the third input shifts.")
      .inputs({"data", "rois", "trans"}, CountOf(&DeformableParams::num_inputs))
      .params<DeformableParams>()
      .outputs({"output", "top_count"})
      .visible_outputs(1)
      .forward_shapes(InferDeformable)
      .real_kernel(BuildDeformable<float>, BuildDeformable<double>);
}

}  // namespace opreg::ops
