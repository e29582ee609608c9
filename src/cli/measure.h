#ifndef OPREG_CLI_MEASURE_H_
#define OPREG_CLI_MEASURE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "cli/display.h"

namespace opreg::cli {

// How long to measure.
struct Duration {
  double seconds = 1;
  std::optional<int64_t> repeat = std::nullopt;  // Calls of each caller, instead.
};

struct Timing {
  int64_t requests = 0;
  double seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
};

// Calls each of `callers` over and over, on a thread of its own, after one call that is not timed.
// Passes on what they throw.
Timing Measure(const std::vector<std::function<void()>>& callers, const Duration& duration,
               const Progress& progress);

// By nearest rank, so it is one of the samples. It reorders them.
double Percentile(std::vector<double>& samples, int64_t percent);

double SecondsNow();  // Since an arbitrary start.

}  // namespace opreg::cli

#endif  // OPREG_CLI_MEASURE_H_
