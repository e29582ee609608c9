// _cvcopyMakeBorder, which is OpenCV's function of that name.
#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "ops/common/rules.h"
#include "ops/shape/pad.h"

namespace opreg::ops {
namespace {

struct BorderParams {
  static constexpr int64_t kWrap = 3;

  void Declare(Fields& fields) {
    fields.Required("top", top, "The rows to add above.").AtLeast(0);
    fields.Required("bot", bottom, "The rows to add below.").AtLeast(0);
    fields.Required("left", left, "The columns to add on the left.").AtLeast(0);
    fields.Required("right", right, "The columns to add on the right.").AtLeast(0);
    fields
        .Optional("type", type,
                  "0 a colour, 1 the edge, 2 mirrored with it, 3 wrapped, 4 mirrored.")
        .AtLeast(0)
        .AtMost(4);
    fields.Optional("value", gray, "The colour's first three channels.");
    fields.Optional("values", color, "Or each of its channels. Those left out are 0.");
  }
  void Check() {
    if (color.empty()) color.assign(3, gray);
  }

  int64_t SourceOf(int64_t at, int64_t extent) const {
    if (type == kWrap) return (at % extent + extent) % extent;
    constexpr PadParams::Mode kModes[] = {
        PadParams::kConstant, PadParams::kEdge, PadParams::kSymmetric, {}, PadParams::kReflect};
    return PaddedFrom(kModes[type], at, extent);
  }

  int64_t top = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  int64_t right = 0;
  int64_t type = 0;
  double gray = 0;
  Reals color;
};

Shape BorderedShape(const ShapeInference& shapes) {
  const auto& p = shapes.params<BorderParams>();
  RequireRank(shapes, 0, 3, 3);
  const Shape in = shapes.in(0);
  Require(in.size() > 0, "the picture of shape ", in, " is empty");
  return {p.top + in[0] + p.bottom, p.left + in[1] + p.right, in[2]};
}

Kernel BuildBorder(KernelSetup& setup) {
  const auto& p = setup.params<BorderParams>();
  const Shape in = setup.in(0).shape;
  const Shape out = setup.out().shape;
  const DType dtype = setup.out().dtype;
  const int64_t pixel_bytes = in[2] * WidthOf(dtype);
  std::vector<char> fill(pixel_bytes);
  for (int64_t c = 0; c < std::min(in[2], std::ssize(p.color)); ++c) {
    const double value = IsFloat(dtype) ? p.color[c] : std::nearbyint(p.color[c]);
    StoreElement(fill.data(), dtype, c,
                 dtype == DType::kUint8 ? std::clamp(value, 0.0, 255.0) : value);
  }
  return [=](const KernelCall& call) {
    call.ParallelFor(out[0], 10 * out[1], [&](int64_t begin, int64_t end) {
      char* y = call.out<char>() + begin * out[1] * pixel_bytes;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t i = p.SourceOf(row - p.top, in[0]);
        for (int64_t column = 0; column < out[1]; ++column) {
          const int64_t j = p.SourceOf(column - p.left, in[1]);
          const bool is_filled = i == kOutside || j == kOutside;
          const char* x =
              is_filled ? fill.data() : call.in<char>(0) + (i * in[1] + j) * pixel_bytes;
          y = std::copy_n(x, pixel_bytes, y);
        }
      }
    });
  };
}

}  // namespace

void RegisterPictureBorder(Transaction& tx) {
  OpDef(tx, "_cvcopyMakeBorder", "Puts a border around an HWC picture.")
      .inputs({"src"})
      .params<BorderParams>()
      .output_shape(BorderedShape)
      .kernel(BuildBorder);
}

}  // namespace opreg::ops
