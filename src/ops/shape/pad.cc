// Pad.
#include <algorithm>
#include <cstring>

#include "graph/rewrite_attrs.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

struct PadParams {
  enum Mode { kConstant, kEdge, kReflect };
  void Declare(Fields& fields) {
    fields.Required("mode", mode, {"constant", "edge", "reflect"},
                    "What the new cells hold. reflect mirrors without repeating the edge.");
    fields.Required("pad_width", width, "For each axis: the cells to add before and after it.")
        .AtLeast(0);
    fields.Optional("constant_value", value, "For mode constant.");
  }
  int64_t before(int64_t axis) const { return width[2 * axis]; }
  int64_t after(int64_t axis) const { return width[2 * axis + 1]; }

  Mode mode = kConstant;
  Ints width;
  double value = 0;
};

Shape Padded(const ShapeInference& shapes) {
  const auto& p = shapes.params<PadParams>();
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  Require(std::ssize(p.width) == int64_t{2} * input.rank(), "pad_width ", p.width,
          " must have two numbers for each axis of shape ", input);
  Shape output = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t wider = std::max(p.before(axis), p.after(axis));
    const int64_t needed = p.mode == PadParams::kReflect ? wider + 1 : 1;
    Require(p.mode == PadParams::kConstant || wider == 0 || input[axis] >= needed, "axis ", axis,
            " of shape ", input, " is too short to supply ", wider, " cells of padding");
    output[axis] += p.before(axis) + p.after(axis);
  }
  return output;
}

constexpr int64_t kOutside = -1;

// The position whose element goes to `at`, which may lie outside [0, extent).
OPREG_HD int64_t Source(PadParams::Mode mode, int64_t at, int64_t extent) {
  if (at >= 0 && at < extent) return at;
  if (mode == PadParams::kConstant) return kOutside;
  if (mode == PadParams::kEdge) return at < 0 ? 0 : extent - 1;
  return at < 0 ? -at : 2 * (extent - 1) - at;
}

// A row runs along the last axis that is padded. Each of its cells spans the axes after that.
template <typename Word>
Kernel BuildPadOf(const PadParams& p, const Shape& input, const Shape& output, Word value) {
  int last = input.rank() - 1;
  while (last > 0 && input[last] == output[last]) --last;
  Shape before;
  for (int axis = 0; axis <= last; ++axis) before.Append(p.before(axis));
  const int64_t cell = input.size(last + 1, input.rank());
  const int64_t length = output[last] * cell;
  const auto pad_row = [=, mode = p.mode] OPREG_HD(int64_t row, const Word* x, Word* y) {
    y += row * length;
    const auto fill = [&](int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) y[first + i] = value;
    };
    const int64_t extent = input[last];
    if (extent == 0) return fill(0, length);
    int64_t start = 0;
    int64_t stride = extent * cell;
    for (int axis = last - 1; axis >= 0; --axis) {
      const int64_t source = Source(mode, row % output[axis] - before[axis], input[axis]);
      if (source == kOutside) return fill(0, length);
      start += source * stride;
      stride *= input[axis];
      row /= output[axis];
    }
    for (int64_t at = 0; at < output[last];) {
      const int64_t source = Source(mode, at - before[last], extent);
      const int64_t cells = at == before[last] ? extent : 1;
      if (source == kOutside) {
        fill(at * cell, cell);
      } else {
        std::memcpy(y + at * cell, x + start + source * cell, cells * cell * sizeof(Word));
      }
      at += cells;
    }
  };
  return ForEach(output.size(0, last), length, pad_row);
}

Kernel BuildPad(KernelSetup& setup) {
  const auto& p = setup.params<PadParams>();
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) {
    return BuildPadOf(p, setup.in(0).shape, setup.out().shape,
                      WordOf<Word>(p.value, setup.out().dtype));
  });
}

std::optional<ChannelsLast> PadChannelsLast(const NodeView& node) {
  const auto& p = node.params<PadParams>();
  Ints width;
  for (const int axis : {0, 2, 3, 1}) width.insert(width.end(), {p.before(axis), p.after(axis)});
  return ChannelsLast{{{"pad_width", Str(width)}}};
}

}  // namespace

void RegisterPad(Transaction& tx) {
  OpDef(tx, "Pad", "Adds cells at both ends of each axis.")
      .aliases({"pad"})
      .inputs({"data"})
      .params<PadParams>()
      .output_shape(Padded)
      .set(kIsView, [](const NodeView& node) { return node.in(0).shape == node.out().shape; })
      .set(kChannelsLast, PadChannelsLast)
      .kernel(BuildPad);
}

}  // namespace opreg::ops
