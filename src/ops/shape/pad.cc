// Pad and its NumPy twin.
#include "ops/shape/pad.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "opreg/op_traits.h"
#include "opreg/primitive.h"
#include "ops/common/for_each.h"
#include "ops/common/rules.h"
#include "ops/common/words.h"

namespace opreg::ops {
namespace {

// NumPy's spelling of the same, with more modes.
struct NumpyPadParams {
  void Declare(Fields& fields) {
    fields.Required("pad_width", pairs, "For each axis: (cells before it, cells after it).");
    fields.Optional("mode", pad.mode,
                    {"constant", "edge", "reflect", "symmetric", "maximum", "minimum"},
                    "What the new cells hold. symmetric mirrors with the edge, reflect without.");
    fields.Optional("constant_value", pad.value, "For mode constant.");
    fields.Optional("constant_values", pad.value, "The same.");
    fields.Optional("reflect_type", reflect_type, "Must be 'even'.");
  }
  void Check() {
    Require(reflect_type == "even", "reflect_type must be 'even', but is ", Quoted(reflect_type));
    std::string flat = pairs;
    std::replace_if(
        flat.begin(), flat.end(), [](char c) { return std::strchr("()[]", c) != nullptr; }, ' ');
    pad.width = ParseParams<PadParams>({{"mode", "edge"}, {"pad_width", "(" + flat + ")"}}).width;
  }

  PadParams pad;
  std::string pairs;
  std::string reflect_type = "even";
};

void ParseNumpyPad(NodeAttrs* attrs) {
  PadParams pad = ParseParams<NumpyPadParams>(attrs->dict).pad;
  pad.may_mirror_again = true;
  attrs->parsed = pad;
}

Shape Padded(const ShapeInference& shapes) {
  const auto& p = shapes.params<PadParams>();
  RequireRank(shapes, 0, 1);
  const Shape input = shapes.in(0);
  Require(std::ssize(p.width) == int64_t{2} * input.rank(), "pad_width ", p.width,
          " must have two numbers for each axis of shape ", input);
  Shape output = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t wider = std::max(p.before(axis), p.after(axis));
    const int64_t needed = p.mode == PadParams::kReflect && !p.may_mirror_again ? wider + 1 : 1;
    Require(p.mode == PadParams::kConstant || wider == 0 || input[axis] >= needed, "axis ", axis,
            " of shape ", input, " is too short to supply ", wider, " cells of padding");
    output[axis] += p.before(axis) + p.after(axis);
  }
  return output;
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
      const int64_t source = PaddedFrom(mode, row % output[axis] - before[axis], input[axis]);
      if (source == kOutside) return fill(0, length);
      start += source * stride;
      stride *= input[axis];
      row /= output[axis];
    }
    for (int64_t at = 0; at < output[last];) {
      const int64_t source = PaddedFrom(mode, at - before[last], extent);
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

// Compares two elements of a tensor.
OPREG_HD bool IsBelow(const void* x, DType dtype, int64_t a, int64_t b) {
  return IsFloat(dtype) ? LoadElement<double>(x, dtype, a) < LoadElement<double>(x, dtype, b)
                        : LoadElement<int64_t>(x, dtype, a) < LoadElement<int64_t>(x, dtype, b);
}

// Overwrites the padding along one axis of the output with the extreme of each row.
template <typename Word>
Kernel BuildExtremes(const PadParams& p, const Value& output, int axis) {
  const AroundAxis view(output.shape, axis);
  const int64_t first = p.before(axis);
  const int64_t end = view.extent - p.after(axis);
  const bool is_maximum = p.mode == PadParams::kMaximum;
  return ForEach(view.rows(), view.extent,
                 [=, dtype = output.dtype] OPREG_HD(int64_t row, const Word* /*x*/, Word* y) {
                   y += view.RowStart(row);
                   const auto is_below = [&](int64_t a, int64_t b) {
                     return IsBelow(y, dtype, a * view.inner, b * view.inner);
                   };
                   int64_t best = first;
                   for (int64_t k = first; k < end; ++k) {
                     if (is_maximum ? is_below(best, k) : is_below(k, best)) best = k;
                   }
                   for (int64_t k = 0; k < view.extent; ++k) {
                     if (k < first || k >= end) y[k * view.inner] = y[best * view.inner];
                   }
                 });
}

Kernel BuildPad(KernelSetup& setup) {
  const auto& p = setup.params<PadParams>();
  return ByWidth(setup.out().dtype, [&]<typename Word>(Word) -> Kernel {
    std::vector<Kernel> steps = {BuildPadOf(p, setup.in(0).shape, setup.out().shape,
                                            WordOf<Word>(p.value, setup.out().dtype))};
    if (p.mode != PadParams::kMaximum && p.mode != PadParams::kMinimum) return steps[0];
    for (int axis = 0; axis < setup.out().shape.rank(); ++axis) {
      steps.push_back(BuildExtremes<Word>(p, setup.out(), axis));
    }
    return [steps](const KernelCall& call) {
      for (const Kernel& step : steps) step(call);
    };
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
      .aliases({"pad", "_npx_pad"})
      .inputs({"data"})
      .params<PadParams>()
      .output_shape(Padded)
      .set(kIsView, [](const NodeView& node) { return node.in(0).shape == node.out().shape; })
      .set(kChannelsLast, PadChannelsLast)
      .primitive(ParamsOf<PadParams>)
      .kernel(BuildPad);

  OpDef(tx, "_npi_pad", "Adds cells at both ends of each axis, as numpy.pad does.")
      .inputs({"data"})
      .parser(ParseNumpyPad, DocumentParams<NumpyPadParams>())
      .output_shape(Padded)
      .set(kChannelsLast, PadChannelsLast)
      .primitive(ParamsOf<PadParams>)
      .kernel(BuildPad);
}

}  // namespace opreg::ops
