// _image_resize and _cvimresize. MXNet hands these to OpenCV, so the filters and the rounding of
// bytes are OpenCV's.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/integers.h"
#include "ops/image/picture.h"

namespace opreg::ops {
namespace {

// The first five are the values of `interp`. OpenCV turns kArea into the last if a side grows.
enum class Filter { kNearest, kLinear, kCubic, kArea, kLanczos, kEnlargingArea };

struct ResizeParams {
  void Declare(Fields& fields) {
    fields.Required("size", size, "(width, height), or one number for both.").AtLeast(1);
    fields.Optional("keep_ratio", keep_ratio, "Whether one number is just the shorter side.");
    DeclareFilter(fields);
  }
  void DeclareFilter(Fields& fields) {
    fields.Optional("interp", filter, "0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.")
        .AtLeast(0)
        .AtMost(4);
  }
  void Check() const {
    Require(size.size() == 1 || size.size() == 2, "size must have 1 or 2 numbers, but is ", size);
  }

  Ints size;
  bool keep_ratio = false;
  int64_t filter = 1;
};

// The same, as _cvimresize spells it.
struct SidesParams {
  void Declare(Fields& fields) {
    fields.Required("w", resize.size[0], "The new width.").AtLeast(1);
    fields.Required("h", resize.size[1], "The new height.").AtLeast(1);
    resize.DeclareFilter(fields);
  }
  ResizeParams resize{.size = {1, 1}};
};

Shape ResizedPictureShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<ResizeParams>();
  const Shape data = shapes.in(0);
  const Planes in = PicturesOf(data);
  const int64_t shorter = std::min(in.height, in.width);
  Require(shorter > 0, "the pictures in shape ", data, " are empty");
  if (p.size.size() == 2 || !p.keep_ratio) return ResizedPictures(data, p.size.back(), p.size[0]);
  return ResizedPictures(data, in.height * p.size[0] / shorter, in.width * p.size[0] / shorter);
}

double Cubic(double distance) {
  constexpr double kSharpness = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kSharpness + 2) * d - (kSharpness + 3)) * d * d + 1
                : kSharpness * (d - 1) * (d - 2) * (d - 2);
}

double Lanczos(double distance) {
  const double angle = distance * std::numbers::pi;
  return distance == 0 ? 1 : 4 * std::sin(angle) * std::sin(angle / 4) / (angle * angle);
}

struct Tap {
  int64_t source;
  double weight;
};

// How the pixels along one axis of the output are made of the input's.
class AxisFilter {
 public:
  AxisFilter(Filter filter, int64_t in, int64_t out)
      : filter_(filter), in_(in), out_(out), step_(1 / (static_cast<double>(out) / in)) {}

  int64_t taps() const {
    switch (filter_) {
      case Filter::kNearest:
        return 1;
      case Filter::kArea:
        return CeilDiv(in_, out_) + 1;
      case Filter::kCubic:
        return 4;
      case Filter::kLanczos:
        return 8;
      default:
        return 2;
    }
  }
  int64_t table_bytes() const { return out_ * taps() * sizeof(Tap); }

  // With a `unit`, weights are whole multiples of its inverse, and are stored as such.
  void Tabulate(Tap* table, double unit) const {
    for (int64_t position = 0; position < out_; ++position) {
      const std::span<Tap> row(table + position * taps(), taps());
      Weigh(position, row);
      double sum = 0;
      for (const Tap& tap : row) sum += tap.weight;
      for (Tap& tap : row) {
        tap.source = std::clamp<int64_t>(tap.source, 0, in_ - 1);
        tap.weight /= sum;
        if (unit > 0) tap.weight = std::nearbyint(static_cast<float>(tap.weight) * unit);
      }
    }
  }

 private:
  // The weights need not add up to 1, and the sources may lie outside.
  void Weigh(int64_t position, std::span<Tap> row) const {
    const double start = position * step_;
    const auto first = static_cast<int64_t>(start);
    if (filter_ == Filter::kNearest) {
      row[0] = {first, 1};
    } else if (filter_ == Filter::kEnlargingArea) {
      const float beyond = position + 1 - (first + 1) * (static_cast<double>(out_) / in_);
      const float share = beyond > 0 ? beyond - std::floor(beyond) : 0;
      row[0] = {first, 1 - share};
      row[1] = {first + 1, share};
    } else if (filter_ == Filter::kArea) {
      for (int64_t source = first; Tap & tap : row) {
        const double covered =
            std::min(source + 1.0, start + step_) - std::max<double>(source, start);
        tap = {source++, covered > 1e-3 ? covered : 0};
      }
    } else {
      const float center = (position + 0.5) * step_ - 0.5;
      for (auto source = static_cast<int64_t>(std::floor(center)) + 1 - taps() / 2;
           Tap & tap : row) {
        const double distance = static_cast<double>(source) - center;
        tap = {source++, filter_ == Filter::kLinear  ? 1 - std::abs(distance)
                         : filter_ == Filter::kCubic ? Cubic(distance)
                                                     : Lanczos(distance)};
      }
    }
  }

  Filter filter_;
  int64_t in_;
  int64_t out_;
  double step_;
};

// Bytes are filtered in fixed point, with weights of 11 bits, unless they are averaged.
constexpr double kByteUnit = 2048;

Filter ChooseFilter(const ResizeParams& p, const Planes& in, const Planes& out, bool is_bytes) {
  const auto filter = static_cast<Filter>(p.filter);
  if (filter != Filter::kArea) return filter;
  if (out.height > in.height || out.width > in.width) return Filter::kEnlargingArea;
  // OpenCV halves the sides of such bytes by a routine of its own, which rounds as kLinear does.
  const bool halves = in.height == 2 * out.height && in.width == 2 * out.width;
  return is_bytes && halves && in.depth <= 4 && in.depth != 2 ? Filter::kLinear : filter;
}

// One output element: the weighted sum of the rows that filter_row(source) filters horizontally.
template <typename T, typename F>
T Combine(Filter filter, std::span<const Tap> rows, const F& filter_row) {
  constexpr bool kIsByte = std::is_same_v<T, uint8_t>;
  if (kIsByte && (filter == Filter::kLinear || filter == Filter::kEnlargingArea)) {
    // Each product is cut to two bits behind the point, so that it fits 16 bits.
    const auto term = [&](const Tap& row) {
      return static_cast<int>(row.weight) * (static_cast<int>(filter_row(row.source)) >> 4) >> 16;
    };
    return static_cast<T>((term(rows[0]) + term(rows[1]) + 2) >> 2);
  }
  double sum = 0;
  for (const Tap& row : rows) sum += row.weight * filter_row(row.source);
  if (!kIsByte) return static_cast<T>(sum);
  if (filter != Filter::kArea) sum /= kByteUnit * kByteUnit;
  return static_cast<T>(std::clamp(std::nearbyint(sum), 0.0, 255.0));
}

template <typename T>
Kernel BuildResizeOf(KernelSetup& setup) {
  constexpr bool kIsByte = std::is_same_v<T, uint8_t>;
  const Planes in = PicturesOf(setup.in(0).shape);
  const Planes out = PicturesOf(setup.out().shape);
  const Filter filter = ChooseFilter(setup.params<ResizeParams>(), in, out, kIsByte);
  const double unit = kIsByte && filter != Filter::kArea ? kByteUnit : 0;
  const AxisFilter vertical(filter, in.height, out.height);
  const AxisFilter horizontal(filter, in.width, out.width);
  const Scratch row_table = setup.ReserveScratch(vertical.table_bytes());
  const Scratch column_table = setup.ReserveScratch(horizontal.table_bytes());
  return [=, high = vertical.taps(), wide = horizontal.taps()](const KernelCall& call) {
    vertical.Tabulate(call.get<Tap>(row_table), unit);
    horizontal.Tabulate(call.get<Tap>(column_table), unit);
    call.ParallelFor(out.rows(), 4 * wide * out.row_length(), [&](int64_t begin, int64_t end) {
      T* y = call.out<T>() + begin * out.row_length();
      for (int64_t row = begin; row < end; ++row) {
        const std::span<const Tap> rows(call.get<Tap>(row_table) + row % out.height * high, high);
        const T* picture = call.in<T>(0) + in.At(row / out.height, 0);
        for (int64_t column = 0; column < out.width; ++column) {
          const std::span<const Tap> columns(call.get<Tap>(column_table) + column * wide, wide);
          for (int64_t c = 0; c < in.depth; ++c) {
            *y++ = Combine<T>(filter, rows, [&](int64_t source) {
              double sum = 0;
              for (const Tap& tap : columns) {
                sum += tap.weight * picture[in.At(0, source, tap.source) + c];
              }
              return sum;
            });
          }
        }
      }
    });
  };
}

Kernel BuildResize(KernelSetup& setup) {
  if (setup.is_all(DType::kUint8)) return BuildResizeOf<uint8_t>(setup);
  return setup.is_all(DType::kFloat32) ? BuildResizeOf<float>(setup) : BuildResizeOf<double>(setup);
}

bool HasOwnKernel(const NodeView& node) {
  return node.is_all(DType::kUint8) || node.is_all(DType::kFloat32) || node.is_all(DType::kFloat64);
}

}  // namespace

void RegisterPictureResize(Transaction& tx) {
  const char* description = "Resizes HWC or NHWC pictures as OpenCV does.";
  const auto finish = [](OpDef op) {
    op.output_shape(ResizedPictureShape)
        .set(kIsView, [](const NodeView& node) { return node.in(0).shape == node.out().shape; })
        .kernel(BuildResize, HasOwnKernel);
  };
  const auto parse_sides = [](NodeAttrs* attrs) {
    attrs->parsed = ParseParams<SidesParams>(attrs->dict).resize;
  };
  finish(DefinePictureOp(tx, "resize", description).params<ResizeParams>());
  finish(OpDef(tx, "_cvimresize", description)
             .aliases({"_npi_cvimresize"})
             .inputs({"src"})
             .parser(parse_sides, DocumentParams<SidesParams>()));
}

}  // namespace opreg::ops
