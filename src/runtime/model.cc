#include "opreg/model.h"

#include <absl/cleanup/cleanup.h>

#include "base/c_boundary.h"
#include "base/float_mode.h"
#include "base/pages.h"
#include "base/text.h"
#include "base/threads.h"
#include "format/array_file.h"
#include "format/validate.h"
#include "opreg/builtins.h"
#include "opreg/rewriter.h"
#include "runtime/checkpoint.h"
#include "runtime/model_state.h"
#include "runtime/run_observer.h"

namespace opreg {
namespace {

using internal::ModelState;
using internal::Replica;

// A parameter file with no arrays: its magic number, and zeros.
constexpr char kNoParameters[32] = {0x12, 0x01};

void CheckOptions(const LoadOptions& options) {
  if (internal::HasPrecision(options)) CheckStructSize(options);
  Require(options.threads >= 0, "the number of threads is negative: ", options.threads);
  Require(options.memory_limit >= 0, "the memory limit is negative: ", options.memory_limit);
}

// Lends `run` a context with the plan for `inputs`; if possible, one that last had their shapes.
void WithContextFor(Replica& replica, std::span<const TensorView> inputs, const RunOptions& options,
                    FunctionRef<void(ExecutionContext&)> run) {
  uint64_t key = 0;  // A hash of the shapes. A collision costs only time.
  for (const TensorView& input : inputs) {
    for (const int64_t extent : input.shape()) key = (key + extent) * 0x100000001b3;
    key = ~key;
  }
  std::unique_ptr<ExecutionContext> context = replica.pool.Take(key);
  if (!context) context = std::make_unique<ExecutionContext>(&replica, replica.model.threads);
  const absl::Cleanup put_back = [&] { replica.pool.Put(std::move(context), key); };
  replica.Prepare(*context, inputs, options);
  run(*context);
}

// On the GPU that has the tensors, or else on the least busy device.
void Dispatch(ModelState& model, std::span<const TensorView> inputs,
              const ExecutionContext::Call& call, FunctionRef<void(ExecutionContext&)> run) {
  const KeepErrno keep;
  std::optional<DeviceId> gpu;
  const auto note_device = [&](const TensorView& tensor) {
    if (!gpu && tensor.device().is_gpu()) gpu = tensor.device();
  };
  std::ranges::for_each(inputs, note_device);
  std::ranges::for_each(call.outputs, note_device);
  Replica& replica = model.TakeLeast(
      gpu, [](Replica& r) -> std::atomic<int64_t>& { return r.counter(Counter::kRunning); });
  replica.Count([&] { WithContextFor(replica, inputs, call.options, run); });
}

std::shared_ptr<const Plan> PlanFor(const ModelState& model, std::span<const TensorInfo> inputs,
                                    DeviceId device) {
  const KeepErrno keep;
  std::vector<TensorInfo> whole = model.Complete(inputs);
  const PlanRequest request = model.RequestFor(whole, device);
  if (!device.is_gpu() || std::ranges::count(model.devices, device) > 0) {
    return model.loaded->GetPlan(request, model.registry);
  }
  LoadGpuBackEnd();
  const ScopedFloatMode mode;
  const PassContext context{Registry::Global().snapshot(), DeviceType::kGpu};
  return std::make_shared<Plan>(model.loaded->GetSignature(request.outputs, context.registry),
                                request, context);
}

}  // namespace

Model::Model(std::shared_ptr<ModelState> state) : state_(std::move(state)) {}

Model LoadCheckpoint(const ModelName& name, const LoadOptions& options) {
  const KeepErrno keep;
  const ModelFiles files = FindModel(name);
  const std::string symbol = ReadFile(files.symbol);
  const std::string parameters = files.params.empty() ? "" : ReadFile(files.params);
  return WithContext([&] { return Str("model ", Quoted(name.path)); },
                     [&] { return Model::FromMemory(symbol, parameters, options); });
}

Model Model::Load(const std::filesystem::path& path, const LoadOptions& options) {
  return LoadCheckpoint({path, std::nullopt, ""}, options);
}

Model Model::FromMemory(std::string_view symbol_json, std::string_view parameters,
                        const LoadOptions& options) {
  const KeepErrno keep;
  CheckOptions(options);
  if (parameters.empty()) parameters = {kNoParameters, sizeof kNoParameters};
  return Model(std::make_shared<ModelState>(LoadedModel::Load(symbol_json, parameters), options));
}

Model Model::FromGraph(const Graph& graph, ListOf<TensorView> weights, const LoadOptions& options) {
  const KeepErrno keep;
  const ScopedFloatMode mode;
  CheckOptions(options);
  const Snapshot registry = RegisterBuiltins().snapshot();
  Graph valid = Validate(graph, registry);
  ByName<Value*> variables;
  for (const ValueId id : valid.variables) variables[valid.values[id].name] = &valid.values[id];
  for (const TensorView& weight : weights) {
    const std::string name = "weight " + Quoted(weight.name());
    const auto variable = variables.find(weight.name());
    if (variable == variables.end()) {
      Fail(name, " fills no variable of the graph", SuggestKey(weight.name(), variables));
    }
    Require(!variable->second->constant, name, " is given twice");
    weight.shape().CheckLimits();
    Require(weight.shape().is_known() && WidthOf(weight.dtype()) > 0 && !weight.device().is_gpu() &&
                (weight.data() != nullptr || weight.bytes() == 0),
            name, " needs a whole shape, a dtype, and elements on the host");
    const std::string_view bytes(static_cast<const char*>(weight.data()), weight.bytes());
    FillWeight(*variable->second, {weight.shape(), weight.dtype(), CopyConstant(bytes)});
  }
  Parameters parameters;
  for (const auto& [name, variable] : variables) {
    if (variable->constant) parameters["arg:" + name] = *variable;
    variable->constant = nullptr;
  }
  RemoveUnused(valid);
  return Model(std::make_shared<ModelState>(
      std::make_shared<LoadedModel>(std::move(valid), std::move(parameters), registry), options));
}

std::span<const TensorInfo> Model::inputs() const { return state_->inputs(); }

std::span<const TensorInfo> Model::outputs() const { return state_->outputs(); }

std::span<const DeviceId> Model::devices() const { return state_->devices; }

std::vector<TensorInfo> Model::InferOutputs(ListOf<TensorInfo> inputs) const {
  const std::shared_ptr<const Plan> plan = PlanFor(*state_, inputs, devices()[0]);
  for (size_t i = 0; i < outputs().size(); ++i) plan->RequireComputed(i);
  return {plan->outputs().begin(), plan->outputs().end()};
}

PlanInfo Model::DescribePlan(ListOf<TensorInfo> inputs, DeviceId device) const {
  const std::shared_ptr<const Plan> plan = PlanFor(*state_, inputs, device);
  if (plan->withholds_all()) plan->RequireComputed(0);
  const Segment& first = *plan->first();
  PlanInfo info{.outputs = {plan->outputs().begin(), plan->outputs().end()},
                .working_bytes = first.arena_bytes() + first.gpu_arena_bytes() +
                                 ThreadLimit() * first.thread_scratch_bytes()};
  for (const Segment::Step& step : first.steps()) info.steps.push_back(DescribeStep(step));
  for (const Constant* constant : first.ListConstants())
    info.shared_bytes += constant->bytes.size();
  return info;
}

void Model::WarmUp(ListOf<TensorInfo> inputs) const {
  const KeepErrno keep;
  std::vector<TensorInfo> whole = state_->Complete(inputs);
  state_->RequestFor(whole, {});  // Checks them.
  std::vector<Buffer> zeros;      // They cost nothing, should the shapes be refused as too large.
  std::vector<TensorView> views;
  for (const auto& [name, shape, dtype] : whole) {
    if (std::ranges::count(this->inputs(), name, &TensorInfo::name) == 0) continue;  // A label.
    zeros.push_back(ZeroedBuffer(shape.size() * WidthOf(dtype)));
    views.emplace_back(name, zeros.back().data(), shape, dtype);
  }
  for (Replica& replica : state_->replicas) {
    if (replica.has_failed() && Count(Counter::kFailedDevices) < std::ssize(devices())) continue;
    WithContextFor(replica, views, {}, [&](ExecutionContext& context) {
      context.Run({{}, {}, {}});
      if (replica.device.is_gpu()) context.Run({{}, {}, {}});  // This one is recorded.
    });
  }
}

std::vector<Tensor> Model::Run(ListOf<TensorView> inputs, const RunOptions& options) const {
  std::vector<Tensor> outputs;
  std::vector<MutableTensorView> views;
  const auto allocate = [&](std::span<const TensorInfo> infos) {
    outputs.reserve(infos.size());
    for (const TensorInfo& info : infos) views.push_back(outputs.emplace_back(info).mutable_view());
    return std::span<const MutableTensorView>(views);
  };
  const ExecutionContext::Call call = {{}, options, state_->random.NextRun()};
  Dispatch(*state_, inputs, call,
           [&](ExecutionContext& context) { context.RunAll(call, allocate); });
  return outputs;
}

void Model::RunInto(ListOf<TensorView> inputs, ListOf<MutableTensorView> outputs,
                    const RunOptions& options) const {
  const ExecutionContext::Call call = {outputs, options, state_->random.NextRun()};
  Dispatch(*state_, inputs, call, [&](ExecutionContext& context) { context.Run(call); });
}

int64_t Model::Count(Counter counter) const {
  int64_t total = 0;
  for (Replica& replica : state_->replicas) {
    total += replica.counter(counter).load(std::memory_order_relaxed);
  }
  return total;
}

int64_t Model::Count(Counter counter, DeviceId device) const {
  int64_t total = 0;
  for (Replica& replica : state_->replicas) {
    const int64_t count = replica.counter(counter).load(std::memory_order_relaxed);
    if (replica.device == device) total += count;
  }
  return total;
}

void Model::ReleaseMemory() const {
  const KeepErrno keep;
  for (Replica& replica : state_->replicas) replica.pool.Clear();
}

}  // namespace opreg
