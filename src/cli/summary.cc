#include "cli/summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "base/elements.h"
#include "base/text.h"
#include "cli/display.h"

namespace opreg::cli {
namespace {

constexpr size_t kElementsShown = 8;
constexpr size_t kItemsShown = 8;

int64_t CountClasses(const Value& value) {
  const Shape& shape = value.shape;
  if (!IsFloat(value.dtype) || shape.rank() == 0 || shape.size() == 0) return 0;
  const int64_t classes = shape.size(std::min(1, shape.rank() - 1), shape.rank());
  return classes > 1 && std::count(shape.begin(), shape.end(), classes) > 0 ? classes : 0;
}

bool AreProbabilities(std::span<const double> scores) {
  constexpr double kSlack = 0.01;  // Enough for float16.
  return std::all_of(scores.begin(), scores.end(), [](double score) { return score >= 0; }) &&
         std::abs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) < kSlack;
}

std::vector<Prediction> Rank(std::span<const double> scores, int64_t top, const Names& labels) {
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

  const bool are_probabilities = AreProbabilities(scores);
  const double best = scores[order.at(0)];
  double total = 0;
  for (const double score : scores) total += std::exp(score - best);
  std::vector<Prediction> predictions;
  predictions.reserve(order.size());
  for (const int64_t i : order) {
    predictions.push_back(
        {i, scores[i], are_probabilities ? scores[i] : std::exp(scores[i] - best) / total,
         labels.size() == scores.size() ? std::optional(labels[i]) : std::nullopt});
  }
  return predictions;
}

}  // namespace

OutputSummary Summarize(const Value& value, const void* elements, int64_t top,
                        const Names& labels) {
  std::vector<double> numbers(value.shape.size());
  ConvertElements(elements, value.dtype, numbers.data(), DType::kFloat64, std::ssize(numbers));

  OutputSummary summary{.classes = CountClasses(value), .value = value};
  summary.mean = std::accumulate(numbers.begin(), numbers.end(), 0.0) / numbers.size();
  if (numbers.empty() ||
      std::any_of(numbers.begin(), numbers.end(), [](double x) { return std::isnan(x); })) {
    summary.min = summary.mean = summary.max = NAN;
  } else {
    summary.min = *std::min_element(numbers.begin(), numbers.end());
    summary.max = *std::max_element(numbers.begin(), numbers.end());
  }
  summary.first.assign(numbers.begin(), numbers.begin() + std::min(kElementsShown, numbers.size()));
  for (size_t at = 0; summary.classes > 0 && at < numbers.size(); at += summary.classes) {
    summary.top.push_back(Rank(std::span(numbers).subspan(at, summary.classes), top, labels));
  }
  return summary;
}

std::string ToText(const OutputSummary& output) {
  const Value& value = output.value;
  std::string title = Table({{value.name, Str(value.shape), Str(value.dtype)}});
  if (output.first.empty()) return title;
  if (output.top.empty()) {
    Names first;
    for (const double number : output.first) first.push_back(Rounded(number));
    if (value.shape.size() > std::ssize(first)) first.emplace_back("...");
    return Str(title, "  min ", Rounded(output.min), ", mean ", Rounded(output.mean), ", max ",
               Rounded(output.max), "\n  ", Join(first, " "), "\n");
  }

  const bool is_batch = output.top.size() > 1;
  Rows rows = {{is_batch ? "item" : "", "class", "score", "probability"}};
  for (size_t item = 0; item < std::min(kItemsShown, output.top.size()); ++item) {
    for (const Prediction& prediction : output.top[item]) {
      rows.push_back({is_batch ? Str(item) : "", Str(prediction.index), Fixed(prediction.score, 4),
                      Fixed(100 * prediction.probability, 1) + "%", prediction.label.value_or("")});
    }
  }
  std::string text = title + Table(rows, is_batch ? "  " : "", "rrrr");
  if (output.top.size() > kItemsShown) {
    text += Str("  and ", Counted(output.top.size() - kItemsShown, "more item"), "\n");
  }
  return text;
}

}  // namespace opreg::cli
