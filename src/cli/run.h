// opreg run: computes a model's outputs, and measures how fast that goes.
#ifndef OPREG_CLI_RUN_H_
#define OPREG_CLI_RUN_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs/workload.h"
#include "cli/measure.h"
#include "cli/outputs/summary.h"

namespace opreg::cli {

struct RunOptions : WorkloadOptions {
  std::string labels;
  std::optional<int64_t> top;
  std::string save;        // Output i goes to this prefix and "i.npy".
  std::string draw;        // A file or a folder.
  double threshold = 0.5;  // The lowest score that is drawn.

  Names devices = {"cpu"};      // Callers take them in turn.
  int threads = 0;              // Callers. By default one for each device.
  int threads_per_request = 0;  // The default of the library.
  Duration duration;
};

struct SampleResult {
  std::string file;  // Empty for made-up inputs.
  std::vector<OutputSummary> outputs = {};
  Names saved = {};
  std::string drawing = {};
  int64_t drawn_boxes = 0;
};

struct RunReport {
  ModelFiles files;
  std::vector<Input> inputs;          // Of the first request, which is the one that is timed.
  std::vector<SampleResult> results;  // At least one.
  std::vector<FailedSample> failures;
  bool is_series = false;
  std::vector<LeftOut> left_out;
  std::optional<int64_t> top;
  double threshold = 0;
  std::optional<int64_t> batch;
  double startup_seconds = 0;  // From nothing to the first result.
  Names devices;               // Those that had a caller.
  int threads = 0;
  int threads_per_request = 0;  // At most.
  Timing timing;
};

RunReport Run(const RunOptions& options);  // Throws Error.
std::string ToText(const RunReport& report);

}  // namespace opreg::cli

#endif  // OPREG_CLI_RUN_H_
