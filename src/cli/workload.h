// A model and its inputs, from the options that `run` and `profile` share.
#ifndef OPREG_CLI_WORKLOAD_H_
#define OPREG_CLI_WORKLOAD_H_

#include <string>
#include <vector>

#include "cli/display.h"
#include "cli/heads.h"
#include "cli/inputs.h"
#include "opreg/model.h"

namespace opreg::cli {

struct WorkloadOptions {
  ModelOptions model;
  Names inputs;  // Each "[NAME=]FILE".
  ImageOptions image;
  bool allow_tf32 = false;
  std::string precision = "float32";
};

struct Input {
  TensorView view() const { return {value.name, elements.data(), value.shape, value.dtype}; }

  Value value;
  std::string file;  // Empty for zeros or random numbers.
  bool is_random = false;
  std::string elements = {};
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
  std::vector<Input> inputs;
  // For each output of `model`: its name and its position among those of the files, and its
  // meaning.
  Names output_names;
  std::vector<size_t> output_numbers;
  std::vector<Head> heads;
  std::vector<LeftOut> left_out;
};

// Reads the files. Throws Error.
Workload LoadWorkload(const WorkloadOptions& options, std::vector<DeviceId> devices);

std::vector<TensorView> ViewsOf(const std::vector<Input>& inputs);

// The lines that a report starts with.
Rows DescribeWorkload(const ModelFiles& files, const std::vector<Input>& inputs);

}  // namespace opreg::cli

#endif  // OPREG_CLI_WORKLOAD_H_
