// opreg run: computes a model's outputs, and measures how fast that goes.
#ifndef OPREG_CLI_RUN_H_
#define OPREG_CLI_RUN_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/measure.h"
#include "cli/summary.h"
#include "cli/workload.h"

namespace opreg::cli {

struct RunOptions : WorkloadOptions {
  std::string labels;
  std::optional<int64_t> top;
  std::string save;  // Output i goes to this prefix and "i.npy".

  Names devices = {"cpu"};      // Callers take them in turn.
  int threads = 0;              // Callers. By default one for each device.
  int threads_per_request = 0;  // The default of the library.
  Duration duration;
};

struct RunReport {
  ModelFiles files;
  std::vector<Input> inputs;
  std::vector<OutputSummary> outputs;
  std::vector<LeftOut> left_out;
  std::optional<int64_t> top;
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
