// A model and its inputs, from the options that `run`, `profile` and `compare` share.
#ifndef OPREG_CLI_INPUTS_WORKLOAD_H_
#define OPREG_CLI_INPUTS_WORKLOAD_H_

#include <string>
#include <vector>

#include "cli/display.h"
#include "cli/inputs/inputs.h"
#include "cli/inputs/requests.h"
#include "cli/outputs/heads.h"
#include "opreg/model.h"

namespace opreg::cli {

struct WorkloadOptions {
  ModelOptions model;
  Names inputs;  // Each "[NAME=]PATH".
  ImageOptions image;
  std::optional<int64_t> batch;
  bool allow_tf32 = false;
  std::string precision = "float32";
  bool draws_all = false;  // Without files, not even what may be a recurrent state is zeros.
};

// An output that cannot be computed.
struct LeftOut {
  std::string name;
  std::string depends_on;
};

// Thread-compatible.
struct Workload {
  ModelFiles files;
  Model model;
  Feed feed = {};
  Graph graph = {};  // With the shapes of the first request, and with all outputs.
  // For each output of `model`: its name and its position among those of `graph`, and its meaning.
  Names output_names = {};
  std::vector<size_t> output_numbers = {};
  std::vector<Head> heads = {};
  std::vector<LeftOut> left_out = {};
};

// Reads the model, and the first sample that fits it. Throws Error.
Workload LoadWorkload(const WorkloadOptions& options, std::vector<DeviceId> devices);

// The first request of a reader. Throws Error if no sample can be used.
Request ReadFirstRequest(RequestReader& reader);

// The lines that a report starts with.
Rows DescribeWorkload(const ModelFiles& files, const std::vector<Input>& inputs);

}  // namespace opreg::cli

#endif  // OPREG_CLI_INPUTS_WORKLOAD_H_
