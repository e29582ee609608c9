// The cost volume of FlowNet.
#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"
#include "ops/common/sum_of.h"

namespace opreg::ops {
namespace {

struct CorrelationParams {
  void Declare(Fields& fields) {
    fields.Optional("kernel_size", patch, "The side of a patch. Odd.").AtLeast(1);
    fields.Optional("max_displacement", reach, "How far the second patch moves.").AtLeast(0);
    fields.Optional("stride1", stride, "The step between patches of data1.").AtLeast(1);
    fields.Optional("stride2", step, "The step between displacements.").AtLeast(1);
    fields.Optional("pad_size", pad, "Zeros on every side of both inputs.").AtLeast(0);
    fields.Optional("is_multiply", multiplies, "Products if true, else absolute differences.");
  }
  void Check() const { Require(patch % 2 == 1, "kernel_size must be odd, but is ", patch); }
  int64_t moves() const { return 2 * (reach / step) + 1; }  // Along one axis.

  int64_t patch = 1;
  int64_t reach = 1;
  int64_t stride = 1;
  int64_t step = 1;
  int64_t pad = 0;
  bool multiplies = true;
};

// The hidden outputs are the inputs, padded and channels-last.
void InferCorrelation(ShapeInference& shapes) {
  const auto& p = shapes.params<CorrelationParams>();
  RequireRank(shapes, 0, 4, 4);
  const Shape data = shapes.in(0);
  shapes.set_in(1, data);
  const Shape padded{data[0], data[2] + 2 * p.pad, data[3] + 2 * p.pad, data[1]};
  const int64_t border = 2 * (p.reach + p.patch / 2);
  Require(padded[1] > border && padded[2] > border, "patches and displacements need over ", border,
          " cells, but the padded images are ", padded[1], " by ", padded[2]);
  shapes.set_out(0, {data[0], CheckedProduct({p.moves(), p.moves()}),
                     CeilDiv(padded[1] - border, p.stride), CeilDiv(padded[2] - border, p.stride)});
  shapes.set_out(1, padded);
  shapes.set_out(2, padded);
}

template <typename T>
void PadChannelsLast(const KernelCall& call, int input, const Planes& padded, int64_t pad) {
  const int64_t height = padded.height - 2 * pad;
  const int64_t width = padded.width - 2 * pad;
  call.ParallelFor(padded.rows(), padded.row_length(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* y = call.out<T>(input + 1) + row * padded.row_length();
      std::fill_n(y, padded.row_length(), T{0});
      const int64_t source_row = row % padded.height - pad;
      if (source_row < 0 || source_row >= height) continue;
      for (int64_t c = 0; c < padded.depth; ++c) {
        const int64_t plane = row / padded.height * padded.depth + c;
        const T* x = call.in<T>(input) + (plane * height + source_row) * width;
        for (int64_t i = 0; i < width; ++i) y[(pad + i) * padded.depth + c] = x[i];
      }
    }
  });
}

template <typename T>
T ComparePatches(const CorrelationParams& p, const Planes& padded, const T* a, const T* b) {
  const int64_t length = p.patch * padded.depth;
  T sum = 0;
  for (int64_t row = 0; row < p.patch; ++row) {
    const T* u = a + row * padded.row_length();
    const T* v = b + row * padded.row_length();
    sum += p.multiplies ? SumOf<T>(length, [&](int64_t i) { return u[i] * v[i]; })
                        : SumOf<T>(length, [&](int64_t i) { return std::abs(u[i] - v[i]); });
  }
  return sum / (p.patch * length);
}

template <typename T>
Kernel BuildCorrelation(KernelSetup& setup) {
  const auto p = setup.params<CorrelationParams>();
  const Planes padded = ImageLayout{ImageLayout::kNhwc}.PlanesOf(setup.out(1).shape);
  const Planes out = ImageLayout{}.PlanesOf(setup.out().shape);
  const int64_t channels = p.moves() * p.moves();
  return [=](const KernelCall& call) {
    for (int input = 0; input < 2; ++input) PadChannelsLast<T>(call, input, padded, p.pad);
    const int64_t cost = channels * padded.row_length();
    call.ParallelFor(padded.count * out.height, cost, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t image = item / out.height;
        const int64_t row = item % out.height;
        const int64_t first = padded.At(image, row * p.stride + p.reach, p.reach);
        for (int64_t move = 0; move < channels; ++move) {
          const int64_t shift = padded.At(0, (move / p.moves() - p.moves() / 2) * p.step,
                                          (move % p.moves() - p.moves() / 2) * p.step);
          T* y = call.out<T>() + out.At(image * channels + move, row);
          for (int64_t column = 0; column < out.width; ++column) {
            const int64_t at = first + column * p.stride * padded.depth;
            y[column] =
                ComparePatches(p, padded, call.out<T>(1) + at, call.out<T>(2) + (at + shift));
          }
        }
      }
    });
  };
}

}  // namespace

void RegisterCorrelation(Transaction& tx) {
  OpDef(tx, "Correlation",
        "Compares each patch of data1 with the patches of data2 around it. There is a channel for "
        "each displacement, row by row.")
      .inputs({"data1", "data2"})
      .params<CorrelationParams>()
      .outputs({"output", "tmp1", "tmp2"})
      .visible_outputs(1)
      .forward_shapes(InferCorrelation)
      .real_kernel(BuildCorrelation<float>, BuildCorrelation<double>);
}

}  // namespace opreg::ops
