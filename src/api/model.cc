#include "opreg/model.h"

#include "api/model_state.h"
#include "api/options.h"
#include "base/c_boundary.h"
#include "base/text.h"
#include "base/zeroed_buffer.h"
#include "format/model_files.h"

namespace opreg {
namespace {

// A parameter file with no arrays: its magic number, and zeros.
constexpr char kNoParameters[32] = {0x12, 0x01};

// The GPU of the first tensor that is on one.
std::optional<DeviceId> FindGpu(std::span<const TensorView> inputs,
                                std::span<const MutableTensorView> outputs) {
  for (const TensorView& input : inputs) {
    if (input.device().is_gpu()) return input.device();
  }
  for (const MutableTensorView& output : outputs) {
    if (output.device().is_gpu()) return output.device();
  }
  return std::nullopt;
}

void RunOnLeastBusy(internal::ModelState& model, std::span<const TensorView> inputs,
                    std::span<const MutableTensorView> outputs, FunctionRef<void(Runner&)> body) {
  const KeepErrno keep;
  Replica& replica = model.AddRun(FindGpu(inputs, outputs));
  replica.CountRun([&] { replica.WithRunner(inputs, body); });
}

}  // namespace

Model::Model(std::shared_ptr<internal::ModelState> state) : state_(std::move(state)) {}

Model Model::Load(const std::filesystem::path& path, const LoadOptions& options) {
  const KeepErrno keep;
  const ModelFiles files = FindModel({path, std::nullopt, ""});
  const std::string symbol = ReadFile(files.symbol);
  const std::string parameters = files.params.empty() ? "" : ReadFile(files.params);
  return WithContext([&] { return Str("model ", Quoted(path.native())); },
                     [&] { return FromMemory(symbol, parameters, options); });
}

Model Model::FromMemory(std::string_view symbol_json, std::string_view parameters,
                        const LoadOptions& options) {
  const KeepErrno keep;
  CheckOptions(options);
  if (parameters.empty()) parameters = {kNoParameters, sizeof kNoParameters};
  return Model(
      std::make_shared<internal::ModelState>(LoadedModel::Load(symbol_json, parameters), options));
}

std::span<const TensorInfo> Model::inputs() const { return state_->signature().inputs(); }

std::span<const TensorInfo> Model::outputs() const { return state_->signature().outputs(); }

std::span<const DeviceId> Model::devices() const { return state_->devices(); }

std::vector<TensorInfo> Model::InferOutputs(ListOf<TensorInfo> inputs) const {
  const KeepErrno keep;
  const std::vector<Shape> shapes = state_->signature().Accept(inputs);
  const std::shared_ptr<const Plan> plan = state_->replicas()[0]->GetPlan(shapes);
  std::vector<TensorInfo> inferred;
  for (const Value& result : plan->results()) {
    state_->signature().RequireComputed(*plan, inferred.size(), shapes);
    inferred.push_back({outputs()[inferred.size()].name, result.shape, result.dtype});
  }
  return inferred;
}

void Model::WarmUp(ListOf<TensorInfo> inputs) const {
  const KeepErrno keep;
  const std::vector<Shape> shapes = state_->signature().Accept(inputs);
  std::vector<Buffer> zeros;  // They cost nothing, should the shapes be refused as too large.
  std::vector<TensorView> views;
  for (size_t i = 0; i < this->inputs().size(); ++i) {
    if (!shapes[i].has_rank()) continue;
    const TensorInfo& input = this->inputs()[i];
    zeros.push_back(ZeroedBuffer(shapes[i].size() * WidthOf(input.dtype)));
    views.emplace_back(input.name, zeros.back().data(), shapes[i], input.dtype);
  }
  for (const std::unique_ptr<Replica>& replica : state_->replicas()) {
    replica->WithRunner(views, [&](Runner& runner) {
      runner.Bind(views, {}, RandomSequence());
      runner.Run({}, {});
    });
  }
}

std::vector<Tensor> Model::Run(ListOf<TensorView> inputs, const RunOptions& options) const {
  std::vector<Tensor> outputs;
  RunOnLeastBusy(*state_, inputs, {}, [&](Runner& runner) {
    runner.Bind(inputs, options, state_->random().NextRun());
    std::vector<MutableTensorView> views;
    const auto allocate =
        [&](std::span<const Value> results) -> std::span<const MutableTensorView> {
      outputs.reserve(results.size());
      views.reserve(results.size());
      for (const Value& result : results) {
        const TensorInfo info{this->outputs()[outputs.size()].name, result.shape, result.dtype};
        views.push_back(outputs.emplace_back(info).mutable_view());
      }
      return views;
    };
    runner.RunAll(allocate, options);
  });
  return outputs;
}

void Model::RunInto(ListOf<TensorView> inputs, ListOf<MutableTensorView> outputs,
                    const RunOptions& options) const {
  RunOnLeastBusy(*state_, inputs, outputs, [&](Runner& runner) {
    runner.Bind(inputs, options, state_->random().NextRun());
    runner.Run(outputs, options);
  });
}

int64_t Model::Count(Counter counter) const {
  int64_t total = 0;
  for (const std::unique_ptr<Replica>& replica : state_->replicas()) {
    total += replica->counter(counter).load(std::memory_order_relaxed);
  }
  return total;
}

int64_t Model::Count(Counter counter, DeviceId device) const {
  int64_t total = 0;
  for (const std::unique_ptr<Replica>& replica : state_->replicas()) {
    const int64_t count = replica->counter(counter).load(std::memory_order_relaxed);
    if (replica->device() == device) total += count;
  }
  return total;
}

void Model::ReleaseMemory() const {
  const KeepErrno keep;
  for (const std::unique_ptr<Replica>& replica : state_->replicas()) replica->pool().Clear();
}

}  // namespace opreg
