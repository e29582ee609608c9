// A model and its inputs, from the options that `run` and `profile` share.
#ifndef OPREG_CLI_WORKLOAD_H_
#define OPREG_CLI_WORKLOAD_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/display.h"
#include "cli/heads.h"
#include "cli/outline.h"
#include "opreg/tensor.h"
#include "runtime/executor.h"

namespace opreg::cli {

struct WorkloadOptions {
  ModelOptions model;
  Names inputs;  // Each "[NAME=]FILE".
  ImageOptions image;
  bool allow_tf32 = false;
};

struct Input {
  Value value;
  std::string file;  // Empty for zeros or random numbers.
  bool is_random = false;
  std::string elements = {};
};

// Thread-compatible.
class Workload {
 public:
  // Where an input comes from: an array, a picture, or neither.
  struct Source {
    std::string file;
    std::optional<Value> array;
    std::optional<Image> image;
  };

  explicit Workload(const WorkloadOptions& options);  // Reads the files. Throws Error.

  const ModelFiles& files() const { return files_; }
  const std::shared_ptr<const LoadedModel>& model() const { return model_; }
  Names OutputNames() const { return outline_->OutputNames(); }
  const std::vector<Head>& heads() const { return heads_; }  // One for each output.

  PlanRequest MakeRequest(DeviceId device) const;

  // In the shapes and dtypes that `plan` has settled on. Throws Error.
  std::vector<Input> MakeInputs(const Plan& plan) const;

 private:
  WorkloadOptions options_;
  ModelFiles files_;
  std::shared_ptr<const LoadedModel> model_;
  std::unique_ptr<Outline> outline_;
  ByName<Source> sources_;
  std::vector<Head> heads_;
};

void SetInputs(Executor& executor, const std::vector<Input>& inputs);

// The lines that a report starts with.
Rows DescribeWorkload(const ModelFiles& files, const std::vector<Input>& inputs);

}  // namespace opreg::cli

#endif  // OPREG_CLI_WORKLOAD_H_
