#include "triton/batching.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <set>

namespace opreg::triton {
namespace {

constexpr int kRows = 3;  // Of the batch that is tried.

// Kernels may sum in another order for another number of rows, and then round to 8 bits.
constexpr double kRoundingShare = 0.01;

// The usual ones first. A model that ends in a dense layer may accept only one.
std::vector<int64_t> ListSides(bool is_picture) {
  std::vector<int64_t> sides = {16};
  if (is_picture) sides = {224, 299, 227};
  for (int64_t side = 4; side <= 512; side += 4) sides.push_back(side);
  return sides;
}

// `channels` go on the second axis of a picture, or on its last.
Shape Fill(Shape shape, int64_t side, int64_t channels, bool channels_last) {
  const int channel_axis = shape.rank() < 4 ? 0 : channels_last ? shape.rank() - 1 : 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kUnknownExtent) continue;
    shape[axis] = axis == 0 ? 1 : axis == channel_axis ? channels : side;
  }
  return shape;
}

// Why the model refuses these shapes. Empty if it accepts them.
std::string FindObjection(const Model& model, std::span<const TensorInfo> inputs) {
  try {
    model.InferOutputs(inputs);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

Tensor Cast(const TensorView& tensor, DType dtype) {
  const std::string symbol =
      Str(R"({"nodes": [{"op": "null", "name": "x", "inputs": []}, {"op": "Cast", "name": "y",)",
          R"("inputs": [[0, 0]], "attrs": {"dtype": ")", dtype, R"("}}], "arg_nodes": [0],)",
          R"("heads": [[1, 0]], "attrs": {"mxnet_version": ["int", 10901]}})");
  const TensorInfo input = {"x", Shape::Unknown(), tensor.dtype()};
  const Model cast = Model::FromMemory(symbol, "", {.inputs = {input}});
  return std::move(cast.Run({tensor.Named("x")}).at(0));
}

// The rows of two seeds share no number, so that a minimum or a maximum over rows shows too. Inputs
// of few axes may be ids or lengths, so theirs are small and positive.
std::vector<Tensor> RunRows(const Model& model, std::span<const TensorInfo> example,
                            std::initializer_list<int> seeds) {
  std::vector<Tensor> inputs;
  for (const auto& [name, shape, dtype] : example) {
    std::vector<float> numbers;
    for (const int seed : seeds) {
      std::mt19937 random(seed + 16 * inputs.size());
      const float low = 3 * seed + (shape.rank() <= 2 ? 1 : -4);
      std::generate_n(std::back_inserter(numbers), shape.size(),
                      [&] { return std::uniform_real_distribution(low, low + 3)(random); });
    }
    inputs.push_back(Cast({name, numbers, shape.With(0, std::ssize(seeds))}, dtype));
  }
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs)
    views.push_back(input.view().Named(example[views.size()].name));
  return model.Run(views);
}

bool AreSame(const TensorView& a, const TensorView& b) {
  return a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

bool AreClose(const TensorView& a, const TensorView& b) {
  if (AreSame(a, b)) return true;
  const Tensor wide_a = Cast(a, DType::kFloat64);
  const Tensor wide_b = Cast(b, DType::kFloat64);
  double largest = 0;
  for (const double x : wide_a.elements<double>()) {
    if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
  }
  return std::ranges::equal(wide_a.elements<double>(), wide_b.elements<double>(),
                            [&](double x, double y) {
                              return x == y || (std::isnan(x) && std::isnan(y)) ||
                                     std::abs(x - y) <= kRoundingShare * largest;
                            });
}

// An output of each run of the trial.
struct Outcome {
  TensorView alone;               // Of the middle row by itself.
  TensorView batch;               // Of all rows.
  std::vector<TensorView> edits;  // Of the same, with one row after another replaced.
};

BatchTrial Judge(const Outcome& outcome) {
  const auto& [alone, batch, edits] = outcome;
  const auto verdict = [name = alone.name()](BatchTrial::Verdict kind, const char* reason) {
    return BatchTrial{kind, Str("output '", name, "' ", reason)};
  };
  const Shape& row = alone.shape();
  if (row.rank() == 0 || row[0] != 1 || batch.shape() != row.With(0, kRows) ||
      std::ranges::count(edits, batch.shape(), &TensorView::shape) != kRows) {
    return verdict(BatchTrial::kDependent, "has no batch axis");
  }
  bool has_reacted = false;
  for (int edited = 0; edited < kRows; ++edited) {
    for (int i = 0; i < kRows; ++i) {
      if (AreSame(Rows(batch, i, 1), Rows(edits[edited], i, 1))) continue;
      if (i != edited) {
        return verdict(BatchTrial::kDependent, "depends on the other rows, or is random");
      }
      has_reacted = true;
    }
  }
  if (!AreClose(alone, Rows(batch, 1, 1))) {
    return verdict(BatchTrial::kDependent, "differs between a batch and a single row");
  }
  if (has_reacted) return {BatchTrial::kIndependent, ""};
  return verdict(BatchTrial::kInconclusive, "was the same for all the data that was tried");
}

}  // namespace

Example FindExample(const Model& model, std::span<const TensorInfo> inputs) {
  const bool has_picture =
      std::ranges::any_of(inputs, [](const TensorInfo& input) { return input.shape.rank() >= 4; });
  std::vector<TensorInfo> example(inputs.begin(), inputs.end());
  std::set<std::string> tried;
  std::string first_objection;
  for (const int64_t side : ListSides(has_picture)) {
    for (const bool channels_last : {false, true}) {
      for (const int64_t channels : {3, 1}) {
        std::string shapes;
        for (size_t i = 0; i < inputs.size(); ++i) {
          example[i].shape = Fill(inputs[i].shape, side, channels, channels_last);
          AppendTo(shapes, example[i].shape);
        }
        if (!tried.insert(shapes).second) continue;
        const std::string objection = FindObjection(model, example);
        if (objection.empty()) return {std::move(example), ""};
        if (first_objection.empty()) first_objection = objection;
      }
    }
  }
  if (tried.size() > 1) {
    first_objection =
        "the model accepts no usual shape, so give all dims of its inputs in "
        "config.pbtxt. The likeliest gave: " +
        first_objection;
  }
  return {std::nullopt, first_objection};
}

BatchTrial TryBatching(const Model& model, std::span<const TensorInfo> example) {
  std::vector<TensorInfo> several(example.begin(), example.end());
  for (TensorInfo& input : several) input.shape[0] = kRows;
  if (!FindObjection(model, several).empty()) {
    return {BatchTrial::kDependent, "it takes only one row"};
  }
  try {
    const std::vector<Tensor> alone = RunRows(model, example, {1});
    const std::vector<Tensor> batch = RunRows(model, example, {0, 1, 2});
    const std::vector<Tensor> edits[kRows] = {RunRows(model, example, {3, 1, 2}),
                                              RunRows(model, example, {0, 3, 2}),
                                              RunRows(model, example, {0, 1, 3})};
    BatchTrial worst = {BatchTrial::kIndependent, ""};
    for (size_t i = 0; i < alone.size(); ++i) {
      Outcome outcome = {alone[i].view(), batch[i].view(), {}};
      for (const std::vector<Tensor>& edit : edits) outcome.edits.push_back(edit[i].view());
      BatchTrial trial = Judge(outcome);
      if (trial.verdict > worst.verdict) worst = std::move(trial);
    }
    return worst;
  } catch (const Error& error) {  // As when an input is an index into the rows.
    return {BatchTrial::kDependent, Str("a trial failed: ", error.what())};
  }
}

int64_t EstimateFullRun(const Model& model, std::span<const TensorInfo> example) {
  constexpr double kFullFlops = 4e9;  // Tens of milliseconds on a core.
  double flops = 1;
  for (const StepInfo& step : model.DescribePlan(example).steps) flops += step.flops;
  double bytes = 0;
  for (const TensorInfo& input : example) bytes += input.shape.size() * WidthOf(input.dtype);
  return static_cast<int64_t>(std::min(bytes * kFullFlops / flops, 0x1p62));
}

TensorView Rows(const TensorView& tensor, int64_t first, int64_t count) {
  const int64_t row_bytes = tensor.shape().With(0, 1).size() * WidthOf(tensor.dtype());
  return {tensor.name(), static_cast<const std::byte*>(tensor.data()) + first * row_bytes,
          tensor.shape().With(0, count), tensor.dtype()};
}

}  // namespace opreg::triton
