#include <algorithm>

#include "base/integers.h"
#include "opreg/rewriter.h"
#include "ops/common/flops.h"
#include "ops/common/for_each.h"
#include "ops/common/image_layout.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct AdaptivePoolingParams : ImageLayout {
  void Declare(Fields& fields) {
    fields.Optional("output_size", size, "(height, width), or one number for both. By default 1.")
        .AtLeast(1);
    DeclareLayout(fields);
  }
  void Check() {
    Require(size.size() <= 2, "output_size must have one or two numbers, but is ", size);
    if (size.empty()) size = {1};
  }
  Ints size;
};

Shape PooledShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<AdaptivePoolingParams>();
  RequireRank(shapes, 0, 4, 4);
  p.RequirePixels(shapes.in(0));
  return p.Resized(shapes.in(0), p.size.front(), p.size.back());
}

template <typename T>
Kernel BuildAdaptivePooling(KernelSetup& setup) {
  constexpr int64_t kBlock = 64;  // Channels that are summed together.
  const auto& p = setup.params<AdaptivePoolingParams>();
  const Planes in = p.PlanesOf(setup.in(0).shape);
  const Planes out = p.PlanesOf(setup.out().shape);
  const int64_t blocks = CeilDiv(in.depth, kBlock);
  const int64_t cost =
      CeilDiv(in.height, out.height) * CeilDiv(in.width, out.width) * std::min(in.depth, kBlock);
  return ForEach(out.rows() * out.width * blocks, cost, [=] OPREG_HD(int64_t i, const T* x, T* y) {
    const int64_t pixel = i / blocks;
    const int64_t column = pixel % out.width;
    const int64_t row = pixel / out.width % out.height;
    const int64_t plane = pixel / out.width / out.height;
    const int64_t top = row * in.height / out.height;
    const int64_t bottom = CeilDiv((row + 1) * in.height, out.height);
    const int64_t left = column * in.width / out.width;
    const int64_t right = CeilDiv((column + 1) * in.width, out.width);
    const int64_t first = i % blocks * kBlock;
    const int64_t depth = std::min(in.depth - first, int64_t{kBlock});
    double sums[kBlock];
    for (int64_t c = 0; c < depth; ++c) sums[c] = 0;
    for (int64_t v = top; v < bottom; ++v) {
      for (int64_t h = left; h < right; ++h) {
        const T* source = x + in.At(plane, v, h) + first;
        for (int64_t c = 0; c < depth; ++c) sums[c] += source[c];
      }
    }
    const int64_t area = (bottom - top) * (right - left);
    for (int64_t c = 0; c < depth; ++c) y[pixel * out.depth + first + c] = sums[c] / area;
  });
}

// Bins of one size are ordinary pooling, which has tuned kernels.
std::optional<ValueId> LowerEvenBins(Rewriter& rewriter, const Node& node) {
  const auto& p = node.attrs->params<AdaptivePoolingParams>();
  const Planes in = p.PlanesOf(rewriter.shape(node.inputs[0]));
  const bool is_even = in.height % p.size.front() == 0 && in.width % p.size.back() == 0;
  if (!is_even || p.layout != ImageLayout::kNchw) return std::nullopt;
  const std::string bin = Str(Ints{in.height / p.size.front(), in.width / p.size.back()});
  return rewriter.Emit("Pooling", {{"pool_type", "avg"}, {"kernel", bin}, {"stride", bin}},
                       node.inputs);
}

}  // namespace

void RegisterAdaptivePooling(Transaction& tx) {
  OpDef(tx, "_contrib_AdaptiveAvgPooling2D",
        "Averages images down to a given size. Bin i of m covers floor(i * n / m) up to "
        "ceil((i + 1) * n / m).")
      .inputs({"data"})
      .params<AdaptivePoolingParams>()
      .output_shape(PooledShape)
      .types(AllFloats)
      .set(kLower, LowerEvenBins)
      .set(kLoweredTo, {"Pooling"})
      .set(kFlops, FlopsOfReading)
      .set(kChannelsLast, SwitchLayout<AdaptivePoolingParams>)
      .real_kernel(BuildAdaptivePooling<float>, BuildAdaptivePooling<double>);
}

}  // namespace opreg::ops
