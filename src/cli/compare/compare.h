// opreg compare: whether a model gives the same answers as on MXNet, or as in another form.
#ifndef OPREG_CLI_COMPARE_COMPARE_H_
#define OPREG_CLI_COMPARE_COMPARE_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/compare/divergence.h"
#include "cli/compare/reference.h"

namespace opreg::cli {

struct CompareOptions : WorkloadOptions {
  Names against;
  std::optional<double> tolerance;
  bool unfused = false;
  bool skips_layers = false;
  int64_t draws = 3;
  uint32_t seed = 1;

  std::string device = "cpu";
  int threads = 0;  // The default of the library.
  Duration duration;
  double timeout_seconds = 300;
};

struct Comparison {
  struct Costs {
    std::string name;
    double startup_seconds = 0;  // From a new process to the first result.
    Timing timing = {};
    MemoryUse memory = {};
  };

  ModelFiles files;
  std::vector<Input> inputs;  // Of the first request.
  Reference reference;
  int64_t requests = 0;
  int threads = 0;
  Tolerance tolerance;

  Verdict verdict = Verdict::kAgree;
  Names reasons;  // For any other verdict.
  Names output_names;
  std::vector<Difference> outputs;
  std::vector<FailedSample> failures;
  std::vector<Costs> costs;  // Ours, and those of a reference that runs.

  std::string worst_sample;  // Where they differ, the file on which they do so most.
  std::optional<Divergence> divergence;
  std::optional<bool> agrees_unfused;  // If MXNet was tried again, on that sample.
  Names notes;
};

Comparison Compare(const CompareOptions& options);  // Throws Error if either side cannot run.
std::string ToText(const Comparison& comparison);
const char* WordFor(Verdict verdict);

}  // namespace opreg::cli

#endif  // OPREG_CLI_COMPARE_COMPARE_H_
