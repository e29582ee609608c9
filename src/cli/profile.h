// opreg profile: where the time of a request goes.
#ifndef OPREG_CLI_PROFILE_H_
#define OPREG_CLI_PROFILE_H_

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs/workload.h"
#include "cli/measure.h"
#include "cli/peak.h"

namespace opreg::cli {

struct ProfileOptions : WorkloadOptions {
  std::string device = "cpu";
  int threads = 0;  // The default of the library.
  bool sort = false;
  std::string trace;
  Duration duration;
};

struct ProfileReport {
  struct Cost {
    double flops_per_second() const { return flops / seconds; }

    int64_t steps = 0;
    double flops = 0;
    double seconds = 0;  // The sum of each step's median.
  };
  struct Step {
    int64_t index;  // In the order of execution.
    std::string node;
    std::string op;
    std::string kernel;
    std::vector<Shape> inputs;
    std::vector<Shape> outputs;
    Cost cost;
  };
  struct KernelTotal {
    std::string op;
    std::string kernel;
    Cost cost = {};
  };

  ModelFiles files;
  std::vector<Input> inputs;
  DeviceId device;
  int threads = 0;  // At most.
  bool asks_bfloat16 = false;
  int64_t bfloat16_steps = 0;
  std::optional<Peak> peak;  // Not on a GPU.
  Timing timing;             // Of whole requests.
  std::vector<Step> steps;
  std::vector<KernelTotal> kernels;  // The slowest first.
  Cost total;
};

ProfileReport Profile(const ProfileOptions& options);  // Throws Error.
void SortSlowestFirst(ProfileReport& report);
std::string ToText(const ProfileReport& report);

}  // namespace opreg::cli

#endif  // OPREG_CLI_PROFILE_H_
