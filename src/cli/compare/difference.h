// How far two sets of outputs are apart, and whether that says anything.
#ifndef OPREG_CLI_COMPARE_DIFFERENCE_H_
#define OPREG_CLI_COMPARE_DIFFERENCE_H_

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "cli/outputs/detections.h"

namespace opreg::cli {

enum class Verdict { kAgree, kInconclusive, kDiffer };  // From the best to the worst.

struct Tolerance {
  // In float32 each element must be close. In less precision, only the average can be.
  enum Measure { kMax, kRms };

  Measure measure = kMax;
  double limit = 0;
};

struct Difference {
  Value ours;  // Both without elements, and as in the first request.
  Value theirs;
  // The largest difference over the largest magnitude, and the RMS difference over the standard
  // deviation. Both are at least the share of detections without a match. For whole numbers both
  // are the share that differ. They are NaN if the outputs cannot be subtracted.
  double max_error = 0;
  double rms_error = 0;
  double error = 0;  // The one of those that is judged.
  Verdict verdict = Verdict::kAgree;
  bool is_constant = false;  // It agrees, but so would many a wrong model.
  std::string remark = {};
};

// Adds up the differences of one request after another. Thread-compatible.
class DifferenceMeter {
 public:
  explicit DifferenceMeter(Tolerance tolerance) : tolerance_(tolerance) {}

  // As many on both sides, and in each call. Detections are matched, whatever their order.
  void Add(std::span<const Output> ours, std::span<const Output> theirs);
  std::vector<Difference> Judge() const;

 private:
  struct Tally {
    Value ours;
    Value theirs;
    std::string mismatch = {};  // Of shapes, dtypes, or elements that are not finite.
    int64_t nans = 0;           // On both sides.
    double max_error = 0;

    int64_t count = 0;  // Of finite elements, as are the rest.
    int64_t unequal = 0;
    bool is_whole = true;
    int64_t filled = 0;  // Unless both sides have 0 or -1, as a background or padding does.
    double lowest = INFINITY;
    double highest = -INFINITY;
    double mean = 0;
    double spread = 0;  // The sum of squared deviations.
    double squared_error = 0;

    bool has_detections = false;
    int64_t detections = 0;
    int64_t unmatched = 0;
    int64_t ties = 0;
    double weight = 0;
    double unmatched_weight = 0;

    int64_t rankings = 0;
    int64_t same_top = 0;
  };

  bool CheckForm(const Output& ours, const Output& theirs, Tally& tally) const;
  void AddDetections(size_t boxes, const Detections& found, const Detections& expected,
                     std::span<const Output> ours, std::span<const Output> theirs,
                     std::vector<bool>& is_done);
  void AddScores(const Output& ours, const Output& theirs, Tally& tally) const;
  static void AddElements(std::span<const double> ours, std::span<const double> theirs,
                          Tally& tally);
  Difference Judge(const Tally& tally) const;

  const Tolerance tolerance_;
  std::vector<Tally> tallies_;
};

std::vector<Output> ToOutputs(const std::vector<Value>& arrays, const std::vector<Head>& heads);

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_DIFFERENCE_H_
