#include "cli/outputs/detections.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"

namespace opreg::cli {
namespace {

constexpr int64_t kCorners = 4;
constexpr double kPadding = -1;

// Every `stride`th number of an output.
struct Column {
  double operator[](int64_t row) const { return output->numbers[row * stride + first]; }

  const Output* output;
  int64_t first = 0;
  int64_t stride = 1;
};

struct Fields {
  std::optional<Column> ids;
  Column scores;
  Column boxes;  // Its first number.
  bool is_centered = false;
};

bool IsId(double x) { return x >= kPadding && x <= kMaxExtent && x == std::floor(x); }
bool IsScore(double x) { return x >= kPadding && x <= 1; }

bool HasOnly(bool (*test)(double), const Column& column) {
  for (int64_t row = 0; row < std::ssize(column.output->numbers) / column.stride; ++row) {
    if (!test(column[row])) return false;
  }
  return true;
}

// As MultiBoxDetection and box_nms write them.
std::optional<Fields> AsRows(const Output& rows) {
  const std::optional<DetectionColumns>& columns = rows.head.columns;
  if (!columns || rows.value.shape.back() != columns->count) return std::nullopt;
  const auto column = [&](int64_t first) { return Column{&rows, first, columns->count}; };
  Fields fields{{}, column(columns->score), column(columns->box), columns->is_centered};
  if (columns->id >= 0) fields.ids = column(columns->id);
  if (fields.ids && !HasOnly(IsId, *fields.ids)) return std::nullopt;
  return fields;
}

// As GluonCV's detectors return them, with or without a suppression.
std::optional<Fields> AsTriple(const Output& boxes, std::span<const Output> outputs) {
  const Shape& shape = boxes.value.shape;
  if (shape.back() != kCorners) return std::nullopt;
  const auto find = [&](bool (*test)(double), const Output* taken) -> const Output* {
    for (const Output& output : outputs) {
      const bool has_one_for_each_box = output.value.shape == shape.Without(shape.rank() - 1) ||
                                        output.value.shape == shape.With(shape.rank() - 1, 1);
      if (has_one_for_each_box && &output != taken && HasOnly(test, {&output})) return &output;
    }
    return nullptr;
  };
  const Output* ids = find(IsId, nullptr);
  const Output* scores = find(IsScore, ids);
  if (ids == nullptr || scores == nullptr) return std::nullopt;
  const bool is_centered = boxes.head.columns && boxes.head.columns->is_centered;
  return Fields{Column{ids}, {scores}, {&boxes, 0, kCorners}, is_centered};
}

Box ReadBox(const Fields& fields, int64_t row) {
  const Column& boxes = fields.boxes;
  const double* box = &boxes.output->numbers[row * boxes.stride + boxes.first];
  if (!fields.is_centered) return {box[0], box[1], box[2], box[3]};
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

}  // namespace

Output ToOutput(const TensorView& tensor, const Head& head) {
  std::vector<double> numbers(tensor.shape().size());
  ConvertElements(tensor.data(), tensor.dtype(), numbers.data(), DType::kFloat64,
                  std::ssize(numbers));
  return {{tensor.shape(), tensor.dtype(), nullptr, Str(tensor.name())}, head, std::move(numbers)};
}

std::optional<Detections> FindDetections(const Output& boxes, std::span<const Output> outputs) {
  const Shape& shape = boxes.value.shape;
  if (shape.rank() < 2) return std::nullopt;
  std::optional<Fields> fields = AsRows(boxes);
  if (!fields) fields = AsTriple(boxes, outputs);
  if (!fields) return std::nullopt;

  Detections items(shape.rank() > 2 ? shape[0] : 1);
  const int64_t rows = shape.size(shape.rank() > 2 ? 1 : 0, shape.rank() - 1);
  int64_t row = 0;
  for (std::vector<Detection>& item : items) {
    for (const int64_t end = row + rows; row < end; ++row) {
      Detection detection{{}, fields->scores[row], ReadBox(*fields, row), row};
      if (fields->ids) detection.id = static_cast<int64_t>((*fields->ids)[row]);
      const bool is_padding = detection.id == -1 || detection.score == kPadding;
      if (!is_padding && !std::isnan(detection.score)) item.push_back(detection);
    }
    std::stable_sort(item.begin(), item.end(),
                     [](const Detection& a, const Detection& b) { return a.score > b.score; });
  }
  return items;
}

void LocateInPicture(std::vector<Detection>& detections, const Image& picture, const Shape& input,
                     const ImageOptions& options) {
  // The files do not say whether the unit is a pixel or the whole input, but few boxes end within
  // the first pixels.
  const auto is_small = [](const Detection& d) { return std::max(d.box[2], d.box[3]) <= 2; };
  const bool are_fractions =
      2 * std::ranges::count_if(detections, is_small) > std::ssize(detections);
  const ImageSize size = PictureSizeOf(input);
  const ImageSize units = are_fractions ? ImageSize{1, 1} : size;
  const auto [left, top, right, bottom] = picture.Region(size, options);
  const double across = (right - left) / static_cast<double>(units.width);
  const double down = (bottom - top) / static_cast<double>(units.height);
  for (Detection& detection : detections) {
    const Box& box = detection.box;
    detection.picture_box = {left + box[0] * across, top + box[1] * down, left + box[2] * across,
                             top + box[3] * down};
  }
}

}  // namespace opreg::cli
