// The preprocessing that some models carry with them. Resizing is in picture_resize.cc.
#include <algorithm>
#include <array>

#include "base/elements.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/strided.h"
#include "ops/image/picture.h"

namespace opreg::ops {
namespace {

struct CropParams {
  void Declare(Fields& fields) {
    fields.Required("x", x, "The first column.").AtLeast(0);
    fields.Required("y", y, "The first row.").AtLeast(0);
    fields.Required("width", width, "How many columns.").AtLeast(1);
    fields.Required("height", height, "How many rows.").AtLeast(1);
  }
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 1;
  int64_t height = 1;
};

Shape CroppedShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<CropParams>();
  const Planes in = PicturesOf(shapes.in(0));
  Require(p.y + p.height <= in.height && p.x + p.width <= in.width, "the crop ends at row ",
          p.y + p.height, " and column ", p.x + p.width, ", outside shape ", shapes.in(0));
  return ResizedPictures(shapes.in(0), p.height, p.width);
}

Kernel BuildCrop(KernelSetup& setup) {
  const auto& p = setup.params<CropParams>();
  const Value& in = setup.in(0);
  return StridedCopy(in.dtype, setup.out().shape, DenseStrides(in.shape),
                     PicturesOf(in.shape).At(0, p.y, p.x));
}

void InferSamePictures(ShapeInference& shapes) {
  shapes.UnifyAll();
  RequireRank(shapes, 0, 3, 4);
}

template <int kAxis>
Kernel BuildFlip(KernelSetup& setup) {
  const Value& in = setup.in(0);
  const int axis = in.shape.Axis(kAxis);
  const Strides strides = DenseStrides(in.shape);
  return StridedCopy(in.dtype, in.shape, strides.With(axis, -strides[axis]),
                     (in.shape[axis] - 1) * strides[axis]);
}

Shape TensorShape(const ShapeInference& shapes) {
  RequireRank(shapes, 0, 3, 4);
  const Shape in = shapes.in(0);
  return in.Without(in.rank() - 1).Inserting(in.rank() - 3, in.back());
}

Kernel BuildToTensor(KernelSetup& setup) {
  const Planes in = PicturesOf(setup.in(0).shape);
  const DType dtype = setup.in(0).dtype;
  return ForEach(
      in.rows(), 4 * in.row_length(), [=] OPREG_HD(int64_t row, const void* data, float* y) {
        VisitDType(dtype, [&]<typename From>(From) {
          const From* x = static_cast<const From*>(data) + row * in.row_length();
          for (int64_t c = 0; c < in.depth; ++c) {
            float* to =
                y + ((row / in.height * in.depth + c) * in.height + row % in.height) * in.width;
            for (int64_t i = 0; i < in.width; ++i) {
              to[i] = ConvertElement<float>(x[i * in.depth + c]) / 255;
            }
          }
        });
      });
}

struct NormalizeParams {
  void Declare(Fields& fields) {
    fields.Optional("mean", mean, "What to subtract: one number, or one for each channel.");
    fields.Optional("std", deviation, "What to divide by: one number, or one for each channel.");
  }
  Reals mean = {0};
  Reals deviation = {1};
};

void InferNormalize(ShapeInference& shapes) {
  InferSamePictures(shapes);
  if (!shapes.inputs_known()) return;
  const auto& p = shapes.params<NormalizeParams>();
  const Shape data = shapes.in(0);
  const int64_t channels = data[data.rank() - 3];
  // MXNet's defaults, which it may have written, have four numbers whatever the channels are.
  const auto fits = [&](const Reals& v) { return v.size() == 1 || std::ssize(v) >= channels; };
  Require(fits(p.mean) && fits(p.deviation), "mean and std have ", p.mean.size(), " and ",
          p.deviation.size(), " numbers, but shape ", data, " has ", channels, " channels");
}

template <typename T>
Kernel BuildNormalize(KernelSetup& setup) {
  const AroundAxis view(setup.in(0).shape, -3);
  return [view, p = setup.params<NormalizeParams>()](const KernelCall& call) {
    call.ParallelFor(view.outer * view.extent, 4 * view.inner, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const size_t channel = plane % view.extent;
        const T mean = p.mean[channel % p.mean.size()];
        const T deviation = p.deviation[channel % p.deviation.size()];
        const T* x = call.in<T>(0) + plane * view.inner;
        T* y = call.out<T>() + plane * view.inner;
        for (int64_t i = 0; i < view.inner; ++i) y[i] = (x[i] - mean) / deviation;
      }
    });
  };
}

struct LightingParams {
  void Declare(Fields& fields) {
    fields.Required("alpha", alpha, "How far to move along each of the three components.");
  }
  void Check() const { Require(alpha.size() == 3, "alpha must have 3 numbers"); }
  Reals alpha;
};

void InferLighting(ShapeInference& shapes) {
  InferSamePictures(shapes);
  if (!shapes.inputs_known()) return;
  const Shape data = shapes.in(0);
  Require(data.back() == 1 || data.back() == 3, "it needs 1 or 3 channels, but the shape is ",
          data);
}

Kernel BuildLighting(KernelSetup& setup) {
  // The principal components of ImageNet's colours, by row, after Krizhevsky and others, 2012.
  constexpr double kLengths[] = {55.46, 4.794, 1.148};
  constexpr double kComponents[][3] = {
      {-0.5675, -0.5808, -0.5836}, {0.7192, -0.0045, -0.6948}, {0.4009, -0.8140, 0.4203}};
  const Value& in = setup.in(0);
  std::array<float, 3> shift = {};
  for (int k = 0; k < 3 && in.shape.back() == 3; ++k) {
    const double length = kLengths[k] * setup.params<LightingParams>().alpha[k];
    for (int c = 0; c < 3; ++c) shift[c] += length * kComponents[k][c];
  }
  const DType dtype = in.dtype;
  return ForEach(in.shape.size(), 10, [=] OPREG_HD(int64_t i, const void* x, void* y) {
    const float value = LoadElement<float>(x, dtype, i) + shift[i % 3];
    StoreElement(y, dtype, i, dtype == DType::kUint8 ? std::clamp(value, 0.F, 255.F) : value);
  });
}

}  // namespace

void RegisterPictures(Transaction& tx) {
  DefinePictureOp(tx, "crop", "Cuts a rectangle out of HWC or NHWC pictures.")
      .params<CropParams>()
      .output_shape(CroppedShape)
      .kernel(BuildCrop);

  DefinePictureOp(tx, "flip_left_right", "Mirrors HWC or NHWC pictures.")
      .shapes(InferSamePictures)
      .kernel(BuildFlip<-2>);

  DefinePictureOp(tx, "flip_top_bottom", "Turns HWC or NHWC pictures upside down.")
      .shapes(InferSamePictures)
      .kernel(BuildFlip<-3>);

  DefinePictureOp(tx, "to_tensor", "From HWC or NHWC in [0, 255] to float32 CHW or NCHW in [0, 1].")
      .output_shape(TensorShape)
      .types(OutputIs<DType::kFloat32>)
      .kernel(BuildToTensor);

  DefinePictureOp(tx, "normalize", "(x - mean) / std for each channel of CHW or NCHW images.")
      .params<NormalizeParams>()
      .shapes(InferNormalize)
      .inplace_inputs({0})
      .real_kernel(BuildNormalize<float>, BuildNormalize<double>);

  DefinePictureOp(tx, "adjust_lighting",
                  "Shifts the colours of HWC or NHWC pictures along ImageNet's principal "
                  "components. Grey pictures stay as they are.")
      .params<LightingParams>()
      .shapes(InferLighting)
      .kernel(BuildLighting);
}

}  // namespace opreg::ops
