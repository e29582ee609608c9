#include "triton/served_model.h"

#include <algorithm>

#include "triton/boundary.h"
#include "triton/config.h"

namespace opreg::triton {
namespace {

struct Inputs {
  std::vector<TensorInfo> described;
  std::string others;  // Their names. The outputs may not need them.
};

// Triton must know the rank of every tensor.
Inputs DescribeInputs(const Model& model, const Config& config) {
  const std::vector<TensorInfo> listed = config.inputs();
  Inputs inputs;
  for (TensorInfo input : model.inputs()) {
    const bool is_listed = std::ranges::count(listed, input.name, &TensorInfo::name) > 0;
    if (input.shape.rank() == 0) input.shape = {1};
    if (input.shape.has_rank() && (is_listed || config.may_be_completed())) {
      inputs.described.push_back(std::move(input));
    } else {
      Require(!is_listed, "the model's files do not tell the shape of input '", input.name,
              "'; give its dims in config.pbtxt, with -1 for each extent that may vary");
      inputs.others += Str(inputs.others.empty() ? "'" : ", '", input.name, "'");
    }
  }
  return inputs;
}

bool HasOpenSize(const TensorInfo& input) { return !input.shape.Without(0).is_known(); }

std::vector<TensorInfo> DescribeOutputs(const Model& model, const Config& config,
                                        const Example& example) {
  const std::vector<TensorInfo> listed = config.outputs();
  std::vector<TensorInfo> outputs;
  for (TensorInfo output : model.outputs()) {
    const size_t index = outputs.size();
    if (example.inputs && (!output.shape.has_rank() || output.dtype == DType::kUnknown)) {
      const TensorInfo inferred = model.InferOutputs(*example.inputs)[index];
      if (!output.shape.has_rank() && inferred.shape.has_rank()) {
        output.shape = Shape::OfRank(inferred.shape.rank());
      }
      output.dtype = inferred.dtype;
    }
    if (index < listed.size()) {
      const auto& [name, shape, dtype] = listed[index];
      if (output.dtype == DType::kUnknown) output.dtype = dtype;
      Require(dtype == DType::kUnknown || dtype == output.dtype, "config.pbtxt has output '", name,
              "' as ", dtype, ", but the model gives ", output.dtype);
      Require(
          (output.shape.rank() == 0 && shape == Shape{1}) || output.shape.Merge(shape),
          "config.pbtxt has output '", name, "' as ", shape,
          config.max_batch_size() > 0 ? ", with the batch axis that max_batch_size implies" : "",
          ", but the model gives ", output.shape);
    }
    const bool is_described = output.shape.has_rank() && output.dtype != DType::kUnknown;
    Require(is_described || example.inputs, example.objection);
    Require(is_described, "the model's files do not tell the shape or the type of output '",
            output.name, "'; list the outputs in config.pbtxt, with their dims and data_type");
    // A symbol may have one name twice.
    while (std::ranges::count(outputs, output.name, &TensorInfo::name) > 0) {
      output.name += Str("_", index);
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

bool DecideToJoin(const Model& model, const Config& config, std::span<const TensorInfo> inputs,
                  const Example& example) {
  const bool is_promised = config.max_batch_size() > 0;
  if (!is_promised && !config.leaves_batching_open()) return false;
  const auto has_rows = [](const TensorInfo& input) { return input.shape[0] == kUnknownExtent; };
  BatchTrial trial = {BatchTrial::kDependent, "its inputs have no batch axis"};
  if (!inputs.empty() && std::ranges::all_of(inputs, has_rows)) {
    trial = example.inputs ? TryBatching(model, *example.inputs)
                           : BatchTrial{BatchTrial::kInconclusive, example.objection};
    model.ReleaseMemory();
  }
  if (trial.verdict == BatchTrial::kIndependent) return true;
  const bool is_open = trial.verdict == BatchTrial::kInconclusive;
  const bool joins = is_open && is_promised;
  Log(is_promised ? api::Level::kWarning : api::Level::kInfo,
      Str(config.title(),
          joins ? " joins requests on the word of its config, since "
                : " runs each request alone, because ",
          trial.reason,
          is_open && !joins ? "; if its rows are independent, set max_batch_size" : ""));
  return joins;
}

void WarmUp(const Model& model, const Example& example) {
  try {
    if (example.inputs) model.WarmUp(*example.inputs);
  } catch (const Error&) {  // Zeros of a guessed shape need not be a good request.
  }
}

}  // namespace

ServedModel::ServedModel(api::Model* handle) {
  Config config(handle);
  path_ = config.path();
  options_ = config.load_options();
  options_.devices = config.first_devices();
  const Model& model = models_.emplace_back(Model::Load(path_, options_));

  const Inputs inputs = DescribeInputs(model, config);
  example_ = FindExample(model, inputs.described);
  Require(example_.inputs || inputs.others.empty(),
          "the model's files do not tell the shape of input ", inputs.others,
          "; list it in config.pbtxt, with -1 in its dims for each extent that may vary");
  // With nothing to guess, every request would fail in the same way.
  Require(example_.inputs || std::ranges::any_of(inputs.described, HasOpenSize),
          example_.objection);
  outputs_ = DescribeOutputs(model, config, example_);
  joins_requests_ = DecideToJoin(model, config, inputs.described, example_);
  if (joins_requests_ && example_.inputs &&
      config.max_batch_size() == 0) {  // Or else the config decides.
    bytes_on_cpu_ = EstimateFullRun(model, *example_.inputs);
  }
  config.Complete(inputs.described, outputs_, joins_requests_);
  has_batch_axis_ = config.max_batch_size() > 0;
  WarmUp(model, example_);
}

Model ServedModel::On(const std::vector<DeviceId>& devices) {
  const std::lock_guard lock(mutex_);
  for (const Model& model : models_) {
    if (std::ranges::equal(model.devices(), devices)) return model;
  }
  options_.devices = devices;
  const Model model = Model::Load(path_, options_);
  WarmUp(model, example_);
  return models_.emplace_back(model);
}

}  // namespace opreg::triton
