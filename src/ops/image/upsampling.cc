#include <algorithm>
#include <vector>

#include "base/vector_loop.h"
#include "ops/common/descriptors.h"
#include "ops/common/for_each.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct UpSamplingParams : ImageLayout {
  enum Method { kNearest, kBilinear };
  enum Join { kConcat, kSum };

  void Declare(Fields& fields) {
    fields.Required("scale", scale, "How many times higher and wider the result is.").AtLeast(1);
    fields.Required("sample_type", method, {"nearest", "bilinear"},
                    "bilinear is a depthwise deconvolution, whose weight is the second input.");
    fields.Optional("multi_input_mode", join, {"concat", "sum"},
                    "How nearest joins its inputs, once each has the size of the result.");
    fields.Optional("num_args", num_args, "How many inputs nearest has.")
        .AtLeast(1)
        .AtMost(kMaxArity);
    fields.Ignored({"num_filter", "workspace"});
    DeclareLayout(fields);
  }
  int64_t num_inputs() const { return method == kBilinear ? 2 : num_args; }
  int64_t kernel() const { return 2 * scale - scale % 2; }

  int64_t scale = 1;
  Method method = kNearest;
  Join join = kConcat;
  int64_t num_args = 1;
};

Names InputNames(const NodeAttrs& attrs) {
  const auto& p = attrs.params<UpSamplingParams>();
  return p.method == UpSamplingParams::kBilinear ? Names{"data", "weight"} : Names{};
}

void InferUpSampling(ShapeInference& shapes) {
  const auto& p = shapes.params<UpSamplingParams>();
  for (int i = 0; i < shapes.num_inputs(); ++i) RequireRank(shapes, i, 4, 4);
  const Shape first = shapes.in(0);
  if (!first.is_known()) return;
  const int channel_axis = p.channel_axis();
  Shape out = p.Resized(first, first[p.height_axis()] * p.scale, first[p.width_axis()] * p.scale);
  if (p.method == UpSamplingParams::kBilinear) {
    shapes.set_in(1, {first[channel_axis], 1, p.kernel(), p.kernel()});
    return shapes.set_out(0, out);
  }
  if (!shapes.inputs_known()) return;
  for (int i = 1; i < shapes.num_inputs(); ++i) {
    const Shape in = shapes.in(i);
    const auto divides = [&](int axis) { return in[axis] > 0 && out[axis] % in[axis] == 0; };
    Require(in[0] == out[0] && divides(p.height_axis()) && divides(p.width_axis()), "input ", i,
            " has shape ", in, ", which no whole factors enlarge to ", out);
    if (p.join == UpSamplingParams::kConcat) {
      out[channel_axis] += in[channel_axis];
    } else {
      Require(in[channel_axis] == out[channel_axis], "input ", i, " has ", in[channel_axis],
              " channels, but is added to ", out[channel_axis]);
    }
  }
  shapes.set_out(0, out);
}

std::optional<StridedCopyDesc> DescribeUpSampling(const NodeView& node) {
  const auto& p = node.params<UpSamplingParams>();
  if (node.num_inputs() > 1) return std::nullopt;
  const Planes in = p.PlanesOf(node.in(0).shape);
  return StridedCopyDesc{{in.rows(), p.scale, in.width, p.scale, in.depth},
                         {in.row_length(), 0, in.depth, 0, 1}};
}

// One input of nearest, and where in the output it goes.
struct Part {
  Planes in;
  int64_t offset;  // Within each image.
  bool is_added;
};

template <typename T>
void RepeatPixels(const Part& part, const Planes& out, const T* x, T* y) {
  const int64_t repeats = out.width / part.in.width;
  const int64_t depth = part.in.depth;
  if (depth == 1 && !part.is_added) {
    const int64_t width = part.in.width;
    const int64_t step = out.depth;
    for (int64_t i = 0; i < repeats; ++i, y += step) {
      for (int64_t column = 0; column < width; ++column) y[column * repeats * step] = x[column];
    }
    return;
  }
  for (int64_t column = 0; column < part.in.width; ++column, x += depth) {
    for (int64_t i = 0; i < repeats; ++i, y += out.depth) {
      if (part.is_added) {
        SetEach(y, depth, [&](int64_t c) { return y[c] + x[c]; });
      } else {
        std::copy_n(x, depth, y);
      }
    }
  }
}

template <typename T>
Kernel BuildNearest(KernelSetup& setup) {
  const auto& p = setup.params<UpSamplingParams>();
  const Shape& shape = setup.out().shape;
  const Planes out = p.PlanesOf(shape);
  const int64_t images = shape[0];
  const int64_t image_size = shape.size(1, 4);
  const bool sums = p.join == UpSamplingParams::kSum;
  std::vector<Part> parts;
  int64_t offset = 0;
  for (int i = 0; i < setup.num_inputs(); ++i) {
    parts.push_back({p.PlanesOf(setup.in(i).shape), offset, sums && i > 0});
    if (!sums) offset += setup.in(i).shape[p.channel_axis()] * shape.size(p.channel_axis() + 1, 4);
  }
  return [=](const KernelCall& call) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const Part& part = parts[i];
      const int64_t rows_per_image = part.in.count / images * out.height;
      const int64_t repeats = out.height / part.in.height;
      call.ParallelFor(images * rows_per_image, out.row_length(), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          T* image = call.out<T>() + row / rows_per_image * image_size + part.offset;
          RepeatPixels(part, out, call.in<T>(i) + row / repeats * part.in.row_length(),
                       image + row % rows_per_image * out.row_length());
        }
      });
    }
  };
}

// The weights under the data's layout: (channels, k, k, 1) or (1, k, k, channels).
template <typename T>
Derived WeightPlanes(KernelSetup& setup, const Planes& planes) {
  const int64_t area = planes.height * planes.width;
  return setup.Derive(Str("UpSampling, depth ", planes.depth), {1}, setup.in(1).bytes(),
                      [=](std::span<const void* const> inputs, void* bytes) {
                        const auto* from = static_cast<const T*>(inputs[0]);
                        auto* to = static_cast<T*>(bytes);
                        for (int64_t i = 0; i < planes.count * area; ++i) {
                          for (int64_t c = 0; c < planes.depth; ++c) *to++ = from[c * area + i];
                        }
                      });
}

// The kernel is at most two strides wide, so an output pixel has at most two sources per axis.
template <typename T>
void DeconvolveRow(const Planes& in, const Planes& filter, int64_t scale, int64_t row, const T* x,
                   const T* weights, T* y) {
  const int64_t pad = scale / 2;
  std::fill_n(y, in.row_length() * scale, T{0});
  for (int64_t ky = (row + pad) % scale; ky < filter.height; ky += scale) {
    const int64_t source_row = (row + pad - ky) / scale;
    if (source_row < 0 || source_row >= in.height) continue;
    for (int64_t column = 0; column < in.width; ++column) {
      const T* pixel = x + in.At(0, source_row, column);
      const int64_t left = column * scale - pad;
      const int64_t last = std::min(filter.width, in.width * scale - left);
      for (int64_t kx = std::max<int64_t>(0, -left); kx < last; ++kx) {
        const T* weight = weights + filter.At(0, ky, kx);
        T* target = y + (left + kx) * in.depth;
        SetEach(target, in.depth, [&](int64_t c) { return target[c] + pixel[c] * weight[c]; });
      }
    }
  }
}

template <typename T>
Kernel BuildBilinear(KernelSetup& setup) {
  const auto& p = setup.params<UpSamplingParams>();
  const Planes in = p.PlanesOf(setup.in(0).shape);
  const Planes out = p.PlanesOf(setup.out().shape);
  const Planes filter = p.PlanesOf(p.Resized(setup.in(0).shape.With(0, 1), p.kernel(), p.kernel()));
  const Derived weights = WeightPlanes<T>(setup, filter);
  return [=, scale = p.scale](const KernelCall& call) {
    call.ParallelFor(out.rows(), 8 * out.row_length(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t plane = row / out.height;
        DeconvolveRow(in, filter, scale, row % out.height, call.in<T>(0) + in.At(plane, 0),
                      call.get<T>(weights) + filter.At(plane % filter.count, 0),
                      call.out<T>() + row * out.row_length());
      }
    });
  };
}

template <typename T>
Kernel BuildUpSampling(KernelSetup& setup) {
  const bool is_nearest = setup.params<UpSamplingParams>().method == UpSamplingParams::kNearest;
  return is_nearest ? BuildNearest<T>(setup) : BuildBilinear<T>(setup);
}

std::optional<ChannelsLast> UpSamplingChannelsLast(const NodeView& node) {
  std::optional<ChannelsLast> way = SwitchLayout<UpSamplingParams>(node);
  const bool is_nearest = node.params<UpSamplingParams>().method == UpSamplingParams::kNearest;
  if (way && is_nearest) way->inputs.clear();  // Which stands for all of them.
  return way;
}

}  // namespace

void RegisterUpsampling(Transaction& tx) {
  OpDef(tx, "UpSampling", "Enlarges images by a whole factor.")
      .variadic_inputs(CountOf(&UpSamplingParams::num_inputs))
      .params<UpSamplingParams>()
      .shapes(InferUpSampling)
      .set(kListInputNames, InputNames)
      .primitive(DescribeUpSampling)
      .set(kChannelsLast, UpSamplingChannelsLast)
      .real_kernel(BuildUpSampling<float>, BuildUpSampling<double>);
}

}  // namespace opreg::ops
