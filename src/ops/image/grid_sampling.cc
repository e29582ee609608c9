// GridGenerator, BilinearSampler, and SpatialTransformer, which is one after the other. A grid is
// (N, 2, H, W) with x first; -1 and 1 are the centres of the first and the last pixel.
#include "base/integers.h"
#include "ops/common/for_each.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/image/interpolation.h"

namespace opreg::ops {
namespace {

constexpr int64_t kAffineNumbers = 6;

struct TargetShape {
  void DeclareTarget(Fields& fields) {
    fields.Optional("target_shape", target, "The (height, width) of an affine grid.").AtLeast(0);
  }
  void RequireTarget() const {
    Require(target.size() == 2 && target[0] > 0 && target[1] > 0,
            "target_shape must have 2 positive numbers, but is ", target);
  }
  Ints target = {0, 0};
};

struct GridParams : TargetShape {
  enum Transform { kAffine, kWarp };
  void Declare(Fields& fields) {
    fields.Required("transform_type", transform, {"affine", "warp"},
                    "Whether the input is a 2 by 3 matrix per image, or a flow in pixels.");
    DeclareTarget(fields);
  }
  void Check() const {
    if (transform == kAffine) RequireTarget();
  }
  Transform transform = kAffine;
};

struct TransformerParams : TargetShape {
  enum OnlyChoice { kOnly };
  void Declare(Fields& fields) {
    DeclareTarget(fields);
    fields.Required("transform_type", transform, {"affine"}, "The kind of transformation.");
    fields.Required("sampler_type", sampler, {"bilinear"}, "The kind of interpolation.");
    fields.Ignored({"cudnn_off"});
  }
  void Check() const { RequireTarget(); }
  OnlyChoice transform = kOnly;
  OnlyChoice sampler = kOnly;
};

struct SamplerParams {
  void Declare(Fields& fields) { fields.Ignored({"cudnn_off"}); }
};

// Writes the plain grid as rows (x, y, 1), and each image's matrix times that.
template <typename T>
void FillAffineGrid(const KernelCall& call, const Shape& grid_shape, const T* matrices, T* plain,
                    T* grid) {
  const int64_t height = grid_shape[2];
  const int64_t width = grid_shape[3];
  const int64_t pixels = height * width;
  const auto spread = [](int64_t i, int64_t n) { return n > 1 ? i * (T{2} / (n - 1)) - 1 : -1; };
  for (int64_t i = 0; i < pixels; ++i) {
    plain[i] = spread(i % width, width);
    plain[pixels + i] = spread(i / width, height);
    plain[2 * pixels + i] = 1;
  }
  call.ParallelFor(2 * grid_shape[0], 4 * pixels, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* m = matrices + 3 * row;
      for (int64_t i = 0; i < pixels; ++i) {
        grid[row * pixels + i] = m[0] * plain[i] + m[1] * plain[pixels + i] + m[2];
      }
    }
  });
}

void InferGrid(ShapeInference& shapes) {
  const auto& p = shapes.params<GridParams>();
  if (p.transform == GridParams::kAffine) {
    shapes.set_in(0, {kUnknownExtent, kAffineNumbers});
    shapes.set_out(0, {shapes.in(0)[0], 2, p.target[0], p.target[1]});
    shapes.set_out(1, {3, p.target[0] * p.target[1]});
  } else {
    shapes.set_in(0, Shape::OfRank(4).With(1, 2));
    shapes.Unify(0, 0);
    shapes.set_out(1, shapes.in(0).Without(0));
  }
}

template <typename T>
Kernel BuildGrid(KernelSetup& setup) {
  const Shape& shape = setup.out().shape;
  if (setup.params<GridParams>().transform == GridParams::kAffine) {
    return [=](const KernelCall& call) {
      FillAffineGrid(call, shape, call.in<T>(0), call.out<T>(1), call.out<T>(0));
    };
  }
  const int64_t images = shape[0];
  const int64_t height = shape[2];
  const int64_t width = shape[3];
  return ForEach(2 * height, 4 * images * width,
                 [=] OPREG_HD(int64_t row, const T* flow, T* grid, T* plain) {
                   const bool is_x = row < height;
                   const T radius = ((is_x ? width : height) - 1) / T{2};
                   plain += row * width;
                   for (int64_t i = 0; i < width; ++i) plain[i] = is_x ? i : row - height;
                   for (int64_t image = 0; image < images; ++image) {
                     const int64_t at = (2 * image * height + row) * width;
                     for (int64_t i = 0; i < width; ++i) {
                       grid[at + i] = (flow[at + i] + plain[i]) / radius - 1;
                     }
                   }
                 });
}

// Fills output 0 from input 0. A few points are located at a time and then read in every channel.
template <typename T>
void SampleGrid(const KernelCall& call, const Shape& in, const Shape& out, const T* grid) {
  constexpr int64_t kBatch = 64;
  const int64_t channels = in[1];
  const int64_t height = in[2];
  const int64_t width = in[3];
  const int64_t points = out.size(2, 4);
  const int64_t batches = CeilDiv(points, kBatch);
  const auto around = [](T position, int64_t extent) {
    return Neighbours<T>::ZeroPadded((position + 1) * (extent - 1) / 2, extent);
  };
  call.ParallelFor(in[0] * batches, 10 * kBatch * (channels + 2), [&](int64_t begin, int64_t end) {
    Bilinear<T> samples[kBatch];
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / batches;
      const int64_t first = item % batches * kBatch;
      const int64_t count = std::min(points - first, int64_t{kBatch});
      const T* xs = grid + 2 * image * points + first;
      for (int64_t i = 0; i < count; ++i) {
        samples[i] = {around(xs[points + i], height), around(xs[i], width), width};
      }
      for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
        const T* x = call.in<T>(0) + plane * height * width;
        T* y = call.out<T>() + plane * points + first;
        for (int64_t i = 0; i < count; ++i) y[i] = samples[i](x);
      }
    }
  });
}

Shape SampledShape(const ShapeInference& shapes, int64_t height, int64_t width) {
  const ImageLayout nchw;
  nchw.RequirePixels(shapes.in(0));
  return nchw.Resized(shapes.in(0), height, width);
}

void InferSampler(ShapeInference& shapes) {
  RequireRank(shapes, 0, 4, 4);
  shapes.set_in(1, {shapes.in(0)[0], 2, kUnknownExtent, kUnknownExtent});
  shapes.set_out(0, SampledShape(shapes, shapes.in(1)[2], shapes.in(1)[3]));
}

template <typename T>
Kernel BuildSampler(KernelSetup& setup) {
  return [in = setup.in(0).shape, out = setup.out().shape](const KernelCall& call) {
    SampleGrid(call, in, out, call.in<T>(1));
  };
}

void InferTransformer(ShapeInference& shapes) {
  RequireRank(shapes, 0, 4, 4);
  if (!shapes.in(0).is_known()) return;
  const Ints& target = shapes.params<TransformerParams>().target;
  const int64_t images = shapes.in(0)[0];
  shapes.set_in(1, {images, kAffineNumbers});
  shapes.set_out(0, SampledShape(shapes, target[0], target[1]));
  shapes.set_out(1, {3, target[0] * target[1]});
  shapes.set_out(2, {images, 2, target[0] * target[1]});
}

template <typename T>
Kernel BuildTransformer(KernelSetup& setup) {
  return [in = setup.in(0).shape, out = setup.out().shape](const KernelCall& call) {
    FillAffineGrid(call, out.With(1, 2), call.in<T>(1), call.out<T>(1), call.out<T>(2));
    SampleGrid(call, in, out, call.out<T>(2));
  };
}

}  // namespace

void RegisterGridSampling(Transaction& tx) {
  OpDef(tx, "GridGenerator", "Makes a grid for BilinearSampler.")
      .inputs({"data"})
      .params<GridParams>()
      .outputs({"output", "grid_dst"})
      .visible_outputs(1)
      .shapes(InferGrid)
      .real_kernel(BuildGrid<float>, BuildGrid<double>);

  OpDef(tx, "BilinearSampler",
        "Interpolates images at the points of a grid (N, 2, H, W). x is first, -1 and 1 are the "
        "centres of the outermost pixels, and beyond them the image is 0.")
      .inputs({"data", "grid"})
      .params<SamplerParams>()
      .forward_shapes(InferSampler)
      .real_kernel(BuildSampler<float>, BuildSampler<double>);

  OpDef(tx, "SpatialTransformer", "Resamples each image through its own 2 by 3 affine matrix.")
      .inputs({"data", "loc"})
      .params<TransformerParams>()
      .outputs({"output", "grid_dst", "grid_src"})
      .visible_outputs(1)
      .shapes(InferTransformer)
      .real_kernel(BuildTransformer<float>, BuildTransformer<double>);
}

}  // namespace opreg::ops
