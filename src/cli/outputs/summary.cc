#include "cli/outputs/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "cli/display.h"

namespace opreg::cli {
namespace {

constexpr size_t kElementsShown = 8;
constexpr size_t kItemsShown = 8;
constexpr int64_t kClassesShown = 5;
constexpr int64_t kDetectionsShown = 20;

// 0 unless it has the shape of scores, such as (N,C), (C) or (N,C,1,1).
int64_t CountClasses(const Value& value) {
  const Shape& shape = value.shape;
  if (!IsFloat(value.dtype) || shape.rank() == 0 || shape.size() == 0) return 0;
  const int64_t classes = shape.size(std::min(1, shape.rank() - 1), shape.rank());
  return classes > 1 && std::count(shape.begin(), shape.end(), classes) > 0 ? classes : 0;
}

bool IsDistribution(std::span<const double> scores) {
  constexpr double kSlack = 0.01;  // Enough for float16.
  return std::all_of(scores.begin(), scores.end(), [](double score) { return score >= 0; }) &&
         std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < kSlack;
}

// What the first item's `scores` are, or nothing if they are not those of classes.
std::optional<Head::Kind> KindOfScores(const Head& head, std::span<const double> scores,
                                       bool has_labels) {
  Head::Kind kind = head.kind;
  if (head.width && head.width != std::ssize(scores)) kind = Head::kUnknown;
  if (kind == Head::kUnknown && IsDistribution(scores)) return Head::kSoftmax;
  if (kind == Head::kLogits) return kind;
  // One that is over another axis does not add up. NaN shows nothing either way.
  if (kind == Head::kSoftmax && (IsDistribution(scores) || std::isnan(scores[0]))) return kind;
  if (!has_labels) return std::nullopt;
  return kind == Head::kUnknown ? Head::kLogits : kind;
}

std::vector<Prediction> Rank(std::span<const double> scores, Head::Kind kind, int64_t top,
                             const Names& labels) {
  // The lower index wins a tie, and NaN comes last.
  const auto key = [&](int64_t i) {
    return std::tuple(std::isnan(scores[i]), std::isnan(scores[i]) ? 0 : -scores[i], i);
  };
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(top, std::ssize(order));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](int64_t a, int64_t b) { return key(a) < key(b); });
  order.erase(end, order.end());

  const double best = scores[order.at(0)];
  double total = 0;
  for (const double score : scores) total += std::exp(score - best);
  std::vector<Prediction> predictions;
  predictions.reserve(order.size());
  for (const int64_t i : order) {
    Prediction& prediction = predictions.emplace_back(Prediction{i, scores[i], scores[i], {}});
    if (kind == Head::kLogits) prediction.probability = std::exp(scores[i] - best) / total;
    if (kind == Head::kRegression) prediction.probability.reset();
    if (labels.size() == scores.size()) prediction.label = labels[i];
  }
  return predictions;
}

void AddClasses(const Output& output, int64_t top, const Names& labels, OutputSummary& summary) {
  const std::span<const double> numbers = output.numbers;
  const int64_t classes = CountClasses(output.value);
  if (classes == 0) return;
  summary.uses_labels = classes == std::ssize(labels);
  const auto kind = KindOfScores(output.head, numbers.first(classes), summary.uses_labels);
  for (size_t at = 0; kind && at < numbers.size(); at += classes) {
    summary.top.push_back(Rank(numbers.subspan(at, classes), *kind, top, labels));
  }
}

// Returns whether there are enough of them.
bool AddLabels(const Names& labels, Detections& items) {
  for (const std::vector<Detection>& item : items) {
    for (const Detection& detection : item) {
      if (detection.id >= std::ssize(labels)) return false;
    }
  }
  for (std::vector<Detection>& item : items) {
    for (Detection& detection : item) {
      if (detection.id) detection.label = labels[*detection.id];
    }
  }
  return true;
}

OutputSummary Statistics(const Output& output) {
  const std::vector<double>& numbers = output.numbers;
  OutputSummary summary{output.value};
  summary.mean = std::accumulate(numbers.begin(), numbers.end(), 0.0) / numbers.size();
  if (numbers.empty() ||
      std::any_of(numbers.begin(), numbers.end(), [](double x) { return std::isnan(x); })) {
    summary.min = summary.mean = summary.max = NAN;
  } else {
    summary.min = *std::min_element(numbers.begin(), numbers.end());
    summary.max = *std::max_element(numbers.begin(), numbers.end());
  }
  summary.first.assign(numbers.begin(), numbers.begin() + std::min(kElementsShown, numbers.size()));
  return summary;
}

Names Cells(const Prediction& prediction) {
  return {Str(prediction.index), Fixed(prediction.score, 4),
          prediction.probability ? Fixed(100 * *prediction.probability, 1) + "%" : "-",
          prediction.label.value_or("")};
}

Names Cells(const Detection& detection) {
  Names cells = {detection.id ? Str(*detection.id) : "-", Fixed(detection.score, 4)};
  for (const double coordinate : detection.box) cells.push_back(Rounded(coordinate));
  cells.push_back(detection.label.value_or(""));
  return cells;
}

// At most `most` lines for each of the first items of a batch.
template <typename T>
std::string Listing(const std::vector<std::vector<T>>& items, const Names& titles, int64_t most,
                    std::string_view noun) {
  const bool is_batch = items.size() > 1;
  Rows rows;
  const auto add_row = [&](const std::string& item, Names cells) {
    cells.insert(cells.begin(), is_batch ? item : "");
    rows.push_back(std::move(cells));
  };
  add_row("item", titles);
  int64_t left_out = 0;
  for (size_t item = 0; item < std::min(kItemsShown, items.size()); ++item) {
    const int64_t shown = std::min(most, std::ssize(items[item]));
    for (int64_t i = 0; i < shown; ++i) add_row(Str(item), Cells(items[item][i]));
    left_out += std::ssize(items[item]) - shown;
  }
  std::string text = rows.size() == 1
                         ? Str("  no ", noun, "s\n")
                         : Table(rows, is_batch ? "  " : "", std::string(1 + titles.size(), 'r'));
  if (left_out > 0) text += Str("  and ", Counted(left_out, Str("more ", noun)), "\n");
  if (items.size() > kItemsShown) {
    text += Str("  and ", Counted(items.size() - kItemsShown, "more item"), "\n");
  }
  return text;
}

}  // namespace

std::vector<OutputSummary> Summarize(std::span<const Output> outputs, std::optional<int64_t> top,
                                     const Names& labels) {
  std::vector<OutputSummary> summaries;
  bool is_detector = false;
  for (const Output& output : outputs) {
    OutputSummary& summary = summaries.emplace_back(Statistics(output));
    summary.detections = FindDetections(output, outputs);
    if (!summary.detections) continue;
    summary.uses_labels = AddLabels(labels, *summary.detections);
    is_detector = true;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A detector's ids and scores have the shape of a classifier's output.
    const bool may_classify = !is_detector || outputs[i].head.kind != Head::kUnknown;
    if (may_classify && !summaries[i].detections) {
      AddClasses(outputs[i], top.value_or(kClassesShown), labels, summaries[i]);
    }
  }
  return summaries;
}

std::string ToText(const OutputSummary& output, std::optional<int64_t> top) {
  const Value& value = output.value;
  std::string title = Table({{value.name, Str(value.shape), Str(value.dtype)}});
  if (output.detections) {
    return title + Listing(*output.detections, {"class", "score", "left", "top", "right", "bottom"},
                           top.value_or(kDetectionsShown), "detection");
  }
  if (!output.top.empty()) {
    return title + Listing(output.top, {"class", "score", "probability"}, kMaxExtent, "score");
  }
  if (output.first.empty()) return title;
  Names first;
  for (const double number : output.first) first.push_back(Rounded(number));
  if (value.shape.size() > std::ssize(first)) first.emplace_back("...");
  return Str(title, "  min ", Rounded(output.min), ", mean ", Rounded(output.mean), ", max ",
             Rounded(output.max), "\n  ", Join(first, " "), "\n");
}

}  // namespace opreg::cli
