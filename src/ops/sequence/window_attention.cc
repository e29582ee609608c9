// Longformer's attention, in which each step sees only a window around it. Queries, keys and values
// have the shape (batch, steps, heads, width), and scores (batch, steps, heads, places). Each head
// has a dilation, and place k of step t stands for step t + dilation * (k - w).
#include <algorithm>

#include "base/elements.h"
#include "ops/common/for_each.h"
#include "ops/common/reals.h"
#include "ops/common/rules.h"

namespace opreg::ops {
namespace {

struct WindowAttentionParams {
  void Declare(Fields& fields) {
    fields.Required("w", reach, "How many places lie before the step itself.").AtLeast(0);
    fields.Required("symmetric", is_symmetric, "Whether as many lie after it.");
  }
  int64_t places() const { return is_symmetric ? 2 * reach + 1 : reach + 1; }

  int64_t reach = 0;
  bool is_symmetric = false;
};

// A row is one head of one step.
struct AttentionWindows {
  static constexpr int64_t kNoRow = -1;

  AttentionWindows(const NodeView& node, int dilations)
      : p(node.params<WindowAttentionParams>()),
        places(p.places()),
        steps(node.in(0).shape[1]),
        heads(node.in(0).shape[2]),
        rows(node.in(0).shape.size(0, 3)),
        dilation_type(node.in(dilations).dtype) {}

  int64_t StepOf(int64_t row) const { return row / heads % steps; }
  int64_t DilationOf(int64_t row, const void* dilations) const {
    return LoadElement<int32_t>(dilations, dilation_type, row % heads);
  }
  // The row that one of a row's places stands for, if the sequence has it.
  int64_t RowAt(int64_t row, int64_t place, const void* dilations) const {
    const int64_t distance = DilationOf(row, dilations) * (place - p.reach);
    const int64_t step = StepOf(row) + distance;
    return step >= 0 && step < steps ? row + distance * heads : kNoRow;
  }

  WindowAttentionParams p;
  int64_t places;
  int64_t steps;
  int64_t heads;
  int64_t rows;
  DType dilation_type;
};

// Gives (batch, steps, heads), after checking that there is a dilation for each head.
Shape RowsOfWindows(ShapeInference& shapes, int dilations) {
  shapes.set_in(0, Shape::OfRank(4));
  shapes.set_in(dilations, {shapes.in(0)[2]});
  return shapes.in(0).Without(3);
}

Shape ScoresOfWindows(ShapeInference& shapes, int dilations) {
  return RowsOfWindows(shapes, dilations).Append(shapes.params<WindowAttentionParams>().places());
}

void InferWindowScores(ShapeInference& shapes) {
  shapes.set_out(0, ScoresOfWindows(shapes, 2));
  shapes.set_in(1, shapes.in(0));
}

void InferWindowContext(ShapeInference& shapes) {
  shapes.set_in(0, ScoresOfWindows(shapes, 2));
  shapes.set_in(1, shapes.in(0).With(3, kUnknownExtent));
  shapes.set_out(0, shapes.in(1));
}

void InferWindowMask(ShapeInference& shapes) {
  shapes.set_in(0, ScoresOfWindows(shapes, 1));
  shapes.set_in(2, {shapes.in(0)[0]});
  shapes.set_out(0, shapes.in(0));
}

template <typename T>
Kernel BuildWindowScores(KernelSetup& setup) {
  const AttentionWindows windows(setup, 2);
  const int64_t width = setup.in(0).shape[3];
  const auto score = [=](int64_t row, const T* queries, const T* keys, const void* dilations,
                         T* scores) {
    for (int64_t place = 0; place < windows.places; ++place) {
      const int64_t other = windows.RowAt(row, place, dilations);
      T sum = 0;
      for (int64_t i = 0; other != AttentionWindows::kNoRow && i < width; ++i) {
        sum += queries[row * width + i] * keys[other * width + i];
      }
      scores[row * windows.places + place] = sum;
    }
  };
  return ForEach(windows.rows, windows.places * width, score);
}

template <typename T>
Kernel BuildWindowContext(KernelSetup& setup) {
  const AttentionWindows windows(setup, 2);
  const int64_t width = setup.out().shape[3];
  const auto gather = [=](int64_t row, const T* scores, const T* values, const void* dilations,
                          T* y) {
    y += row * width;
    std::fill_n(y, width, T{0});
    for (int64_t place = 0; place < windows.places; ++place) {
      const int64_t other = windows.RowAt(row, place, dilations);
      if (other == AttentionWindows::kNoRow) continue;
      const T score = scores[row * windows.places + place];
      for (int64_t i = 0; i < width; ++i) y[i] += score * values[other * width + i];
    }
  };
  return ForEach(windows.rows, windows.places * width, gather);
}

Kernel BuildWindowMask(KernelSetup& setup) {
  const AttentionWindows windows(setup, 1);
  const auto mark = [=, length_type = setup.in(2).dtype](int64_t row, const void* /*scores*/,
                                                         const void* dilations, const void* lengths,
                                                         float* mask) {
    const auto length =
        LoadElement<int64_t>(lengths, length_type, row / windows.heads / windows.steps);
    const int64_t own = windows.StepOf(row);
    for (int64_t place = 0; place < windows.places; ++place) {
      const int64_t step = own + windows.DilationOf(row, dilations) * (place - windows.p.reach);
      mask[row * windows.places + place] = own < length && step >= 0 && step < length ? 1 : 0;
    }
  };
  return ForEach(windows.rows, 4 * windows.places, mark);
}

OpDef DefineWindowed(Transaction& tx, const char* stem, const char* description,
                     const Names& inputs, const char* output) {
  return OpDef(tx, Str("_contrib_sldwin_atten_", stem), description)
      .aliases({Str("_npx_sldwin_atten_", stem)})
      .inputs(inputs)
      .params<WindowAttentionParams>()
      .outputs({output});
}

void TwoLeadingFloats(TypeInference& types) { LeadingFloats(types, 2); }

}  // namespace

void RegisterWindowAttention(Transaction& tx) {
  DefineWindowed(tx, "score", "Each query times the keys in a sliding window around its step.",
                 {"query", "key", "dilation"}, "score")
      .shapes(InferWindowScores)
      .types(TwoLeadingFloats)
      .kernel(ByRealType(BuildWindowScores<float>, BuildWindowScores<double>), HasRealData);

  DefineWindowed(tx, "context", "The values in each step's sliding window, weighted by the scores.",
                 {"score", "value", "dilation"}, "context_vec")
      .shapes(InferWindowContext)
      .types(TwoLeadingFloats)
      .kernel(ByRealType(BuildWindowContext<float>, BuildWindowContext<double>), HasRealData);

  DefineWindowed(tx, "mask_like", "1 for each score whose two steps lie within the valid length.",
                 {"score", "dilation", "valid_length"}, "mask")
      .ignored_inputs({0})
      .shapes(InferWindowMask)
      .types(OutputIs<DType::kFloat32>)
      .kernel(BuildWindowMask);
}

}  // namespace opreg::ops
