#include "cli/compare/difference.h"

#include <algorithm>
#include <numeric>

#include "cli/display.h"

namespace opreg::cli {
namespace {

// Masks use -1e4 and below for minus infinity. As a scale, they would hide every error.
constexpr double kMasked = -5e3;
constexpr double kLargestWholeFloat = 1 << 24;  // Beyond it, all floats are whole.

bool IsNan(double x) { return std::isnan(x); }

// Of the scores, over the best one, or of the corners, over the farthest one.
double Distance(const Detection& a, const Detection& b, double best_score) {
  if (a.id != b.id) return INFINITY;
  double distance = a.score == b.score ? 0 : std::abs(a.score - b.score) / best_score;
  double reach = 0;
  for (const double at : b.box) reach = std::isfinite(at) ? std::max(reach, std::abs(at)) : reach;
  for (size_t i = 0; i < a.box.size(); ++i) {
    if (a.box[i] == b.box[i] || (IsNan(a.box[i]) && IsNan(b.box[i]))) continue;
    const double gap = std::abs(a.box[i] - b.box[i]) / reach;
    distance = IsNan(gap) ? INFINITY : std::max(distance, gap);
  }
  return distance;
}

struct Matching {
  std::vector<std::pair<int64_t, int64_t>> rows;  // Ours and theirs.
  double distance = 0;                            // The largest among those.
  std::vector<double> unmatched;                  // Scores, from both sides.
  int64_t ties = 0;
};

// Both lists have the best first.
Matching Match(const std::vector<Detection>& ours, const std::vector<Detection>& theirs,
               int64_t capacity, double limit) {
  const double best = theirs.empty() ? 0 : std::abs(theirs[0].score);
  Matching matching;
  std::vector<bool> is_taken(ours.size());
  size_t first = 0;
  for (const Detection& wanted : theirs) {
    const double slack = limit * best;
    while (first < ours.size() && (is_taken[first] || ours[first].score > wanted.score + slack)) {
      ++first;
    }
    size_t nearest = 0;
    double distance = INFINITY;
    for (size_t i = first; i < ours.size() && ours[i].score >= wanted.score - slack; ++i) {
      const double candidate = is_taken[i] ? INFINITY : Distance(ours[i], wanted, best);
      if (candidate < distance) std::tie(nearest, distance) = std::pair(i, candidate);
      if (distance == 0) break;
    }
    if (distance > limit) {
      matching.unmatched.push_back(wanted.score);
      continue;
    }
    is_taken[nearest] = true;
    matching.rows.emplace_back(ours[nearest].row, wanted.row);
    matching.distance = std::max(matching.distance, distance);
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!is_taken[i]) matching.unmatched.push_back(ours[i].score);
  }

  // Where the lists are cut off, rounding decides which of several equal scores get in. That
  // excuses a few rows, and not a model whose scores are all the same.
  if (capacity == 0 || std::ssize(ours) < capacity || std::ssize(theirs) < capacity)
    return matching;
  const auto is_tie = [&](double score) {
    return std::abs(score - theirs.back().score) <= limit * std::abs(theirs.back().score);
  };
  if (5 * std::ranges::count_if(matching.unmatched, is_tie) <= capacity) {
    matching.ties = std::erase_if(matching.unmatched, is_tie);
  }
  return matching;
}

// The logits, but for a constant. A small probability is all rounding in 16 bits.
void UndoSoftmax(std::span<double> row) {
  for (double& x : row) x = std::log(std::max(x, 1e-6));
  const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
  for (double& x : row) x -= mean;
}

}  // namespace

void DifferenceMeter::Add(std::span<const Output> ours, std::span<const Output> theirs) {
  for (size_t i = tallies_.size(); i < ours.size(); ++i) {
    tallies_.push_back({ours[i].value, theirs[i].value});
  }
  std::vector<bool> is_done(ours.size());
  for (size_t i = 0; i < ours.size(); ++i) is_done[i] = !CheckForm(ours[i], theirs[i], tallies_[i]);
  if (std::ranges::count(is_done, true) == 0) {
    for (size_t i = 0; i < ours.size(); ++i) {
      const std::optional<Detections> found = FindDetections(ours[i], ours);
      const std::optional<Detections> expected = FindDetections(theirs[i], theirs);
      if (found && expected && !is_done[i]) {
        AddDetections(i, *found, *expected, ours, theirs, is_done);
      }
    }
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!is_done[i]) AddScores(ours[i], theirs[i], tallies_[i]);
  }
}

bool DifferenceMeter::CheckForm(const Output& ours, const Output& theirs, Tally& tally) const {
  const Value& a = ours.value;
  const Value& b = theirs.value;
  const int64_t our_nans = std::ranges::count_if(ours.numbers, IsNan);
  const int64_t their_nans = std::ranges::count_if(theirs.numbers, IsNan);
  const bool may_round =
      tolerance_.measure == Tolerance::kRms && IsFloat(a.dtype) && IsFloat(b.dtype);
  std::string mismatch;
  if (a.shape != b.shape) {
    mismatch = Str("the shape is ", a.shape, " against ", b.shape);
  } else if (a.dtype != b.dtype && !may_round) {
    mismatch = Str("the dtype is ", a.dtype, " against ", b.dtype);
  } else if (our_nans != their_nans) {
    mismatch = Str(Counted(our_nans, "NaN"), " against ", Grouped(their_nans));
  } else {
    tally.nans += our_nans;
    return true;
  }
  if (tally.mismatch.empty()) tally.mismatch = mismatch;
  return false;
}

void DifferenceMeter::AddDetections(size_t boxes, const Detections& found,
                                    const Detections& expected, std::span<const Output> ours,
                                    std::span<const Output> theirs, std::vector<bool>& is_done) {
  const Shape& shape = ours[boxes].value.shape;
  const Shape rows = shape.Without(shape.rank() - 1);
  if (rows.size() == 0) return;
  std::vector<Matching> matchings;
  matchings.reserve(found.size());
  for (size_t item = 0; item < found.size(); ++item) {
    matchings.push_back(
        Match(found[item], expected[item], rows.size() / std::ssize(found), tolerance_.limit));
  }
  // A lower precision changes which of the unlikely boxes are listed.
  const auto weigh = [&](double s) { return tolerance_.measure == Tolerance::kRms ? s * s : 1; };

  for (size_t i = 0; i < ours.size(); ++i) {
    // Ids, scores and masks in outputs of their own are in the order of the boxes.
    const Shape& own = ours[i].value.shape;
    const bool follows = shape.back() == std::tuple_size_v<Box> && own.rank() >= rows.rank() &&
                         own.Slice(0, rows.rank()) == rows;
    if (is_done[i] || (i != boxes && !follows)) continue;
    is_done[i] = true;
    Tally& tally = tallies_[i];
    tally.has_detections = true;
    const int64_t width = own.size() / rows.size();
    for (size_t item = 0; item < found.size(); ++item) {
      const Matching& matching = matchings[item];
      std::vector<double> a;
      std::vector<double> b;
      for (const auto& [our_row, their_row] : matching.rows) {
        std::copy_n(ours[i].numbers.begin() + our_row * width, width, std::back_inserter(a));
        std::copy_n(theirs[i].numbers.begin() + their_row * width, width, std::back_inserter(b));
      }
      AddElements(a, b, tally);
      if (i == boxes) tally.max_error = std::max(tally.max_error, matching.distance);
      tally.detections += std::ssize(found[item]) + std::ssize(expected[item]);
      tally.unmatched += std::ssize(matching.unmatched);
      tally.ties += matching.ties;
      for (const Detection& detection : found[item]) tally.weight += weigh(detection.score);
      for (const Detection& detection : expected[item]) tally.weight += weigh(detection.score);
      for (const double score : matching.unmatched) tally.unmatched_weight += weigh(score);
    }
  }
}

void DifferenceMeter::AddScores(const Output& ours, const Output& theirs, Tally& tally) const {
  const Head::Kind kind = ours.head.kind;
  const Shape& shape = ours.value.shape;
  // The last axis of a feature map is no list of classes.
  const int64_t classes = shape.rank() > 0 && shape.rank() < 4 ? shape.back() : 0;
  if (classes < 2 || (kind != Head::kSoftmax && kind != Head::kLogits)) {
    return AddElements(ours.numbers, theirs.numbers, tally);
  }
  std::vector<double> a = ours.numbers;
  std::vector<double> b = theirs.numbers;
  const auto adds_up = [](std::span<double> row) {
    return std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 0.01;
  };
  for (size_t at = 0; at < a.size(); at += classes) {
    const std::span<double> x(&a[at], classes);
    const std::span<double> y(&b[at], classes);
    ++tally.rankings;
    tally.same_top += y[std::ranges::max_element(x) - x.begin()] == std::ranges::max(y) ? 1 : 0;
    // As `opreg quantize` measures it.
    if (tolerance_.measure == Tolerance::kRms && kind == Head::kSoftmax && adds_up(x) &&
        adds_up(y)) {
      UndoSoftmax(x);
      UndoSoftmax(y);
    }
  }
  AddElements(a, b, tally);
}

void DifferenceMeter::AddElements(std::span<const double> ours, std::span<const double> theirs,
                                  Tally& tally) {
  double scale = 0;
  for (const std::span<const double> side : {ours, theirs}) {
    for (const double x : side) {
      if (std::isfinite(x) && x > kMasked) scale = std::max(scale, std::abs(x));
    }
  }
  const auto is_whole = [&](double x) {
    return x == std::trunc(x) && (std::abs(x) < kLargestWholeFloat || !IsFloat(tally.ours.dtype));
  };
  for (size_t i = 0; i < ours.size(); ++i) {
    const double a = ours[i];
    const double b = theirs[i];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a == b || (IsNan(a) && IsNan(b)) || !tally.mismatch.empty()) continue;
      tally.mismatch = Str("an element is ", a, " against ", b);
      continue;
    }
    const double gap = std::abs(a - b);
    if (gap > 0) {
      ++tally.unequal;
      tally.max_error =
          std::max(tally.max_error, gap / std::max({scale, std::abs(a), std::abs(b)}));
    }
    tally.filled += gap > 0 || (a != 0 && a != -1) ? 1 : 0;
    tally.is_whole = tally.is_whole && is_whole(a) && is_whole(b);
    if (std::max(a, b) <= kMasked && scale > 0 && gap <= 0.01 * std::abs(b)) continue;
    tally.lowest = std::min(tally.lowest, b);
    tally.highest = std::max(tally.highest, b);
    tally.squared_error += gap * gap;
    const double step = b - tally.mean;  // Welford's method.
    tally.mean += step / static_cast<double>(++tally.count);
    tally.spread += step * (b - tally.mean);
  }
}

Difference DifferenceMeter::Judge(const Tally& tally) const {
  if (!tally.mismatch.empty()) {
    return {tally.ours, tally.theirs, NAN, NAN, NAN, Verdict::kDiffer, false, tally.mismatch};
  }
  Difference result{tally.ours, tally.theirs, tally.max_error};
  const double size = tally.spread > 0 ? tally.spread : tally.count * tally.mean * tally.mean;
  if (tally.squared_error > 0)
    result.rms_error = size > 0 ? std::sqrt(tally.squared_error / size) : 1;
  // An id that is off by one is as wrong as any. Bytes are levels, and no ids.
  if (tally.is_whole && tally.unequal > 0 && WidthOf(tally.ours.dtype) >= 4) {
    result.max_error = result.rms_error = static_cast<double>(tally.unequal) / tally.filled;
    result.remark =
        Str(Grouped(tally.unequal), " of ", Grouped(tally.filled), " whole numbers differ");
  } else if (tally.rankings > 0) {
    result.remark =
        Str("the same top class in ", Grouped(tally.same_top), " of ", Grouped(tally.rankings));
  }
  bool lacks_detection = false;
  if (tally.has_detections) {
    const double share = tally.unmatched_weight > 0 ? tally.unmatched_weight / tally.weight : 0;
    result.max_error = std::max(result.max_error, share);
    result.rms_error = std::max(result.rms_error, share);
    // Many requests must not thin out a lost box. Only a tolerance of a hundredth lets one pass.
    lacks_detection = tolerance_.measure == Tolerance::kMax && tolerance_.limit < 0.01 && share > 0;
    result.remark =
        Str(Counted((tally.detections - tally.unmatched - tally.ties) / 2, "detection"), " matched",
            tally.unmatched > 0 ? Str(", ", tally.unmatched, " did not") : "",
            tally.ties > 0 ? Str(", ", tally.ties, " tied for the last place") : "");
  }

  result.error = tolerance_.measure == Tolerance::kMax ? result.max_error : result.rms_error;
  if (!(result.error <= tolerance_.limit) || lacks_detection) {
    result.verdict = Verdict::kDiffer;
  } else if (tally.nans > 0) {
    result.verdict = Verdict::kInconclusive;
    result.remark = "both sides have NaN";
  } else if (tally.has_detections && tally.detections == 0) {
    result.verdict = Verdict::kInconclusive;
    result.remark = "neither side detects anything";
  } else if (tally.count == 0) {
    result.is_constant = true;
    result.remark = "it has no finite element";
  } else if (!tally.has_detections && tally.lowest == tally.highest &&
             (tally.count > 1 || tally.highest == 0)) {
    result.is_constant = true;
    result.remark = "all its elements are equal";
  }
  return result;
}

std::vector<Difference> DifferenceMeter::Judge() const {
  std::vector<Difference> differences;
  differences.reserve(tallies_.size());
  for (const Tally& tally : tallies_) differences.push_back(Judge(tally));
  return differences;
}

std::vector<Output> ToOutputs(const std::vector<Value>& arrays, const std::vector<Head>& heads) {
  std::vector<Output> outputs;
  for (size_t i = 0; i < heads.size(); ++i) {
    const Value& array = arrays.at(i);
    outputs.push_back(
        ToOutput({"", array.constant->bytes.data(), array.shape, array.dtype}, heads[i]));
  }
  return outputs;
}

}  // namespace opreg::cli
