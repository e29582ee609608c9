#include "runtime/model_state.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <tuple>

#include "base/float_mode.h"
#include "base/text.h"
#include "graph/outputs.h"
#include "opreg/builtins.h"
#include "runtime/run_observer.h"

namespace opreg::internal {

Replica::Replica(ModelState& owner, DeviceId id)
    : model(owner), device(id), lease(owner.loaded->Lease(id)) {}

std::atomic<int64_t>& Replica::counter(Counter counter) {
  const int index = static_cast<int>(counter);
  Require(index >= 0 && index < std::ssize(counters), "there is no counter ", index);
  return counters[index];
}

void Replica::Count(FunctionRef<void()> run) {
  const auto start = std::chrono::steady_clock::now();
  Counter outcome = Counter::kFailed;
  const absl::Cleanup count = [&] {
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
    Add(Counter::kNanoseconds, time.count());
    Add(outcome, 1);
    Add(Counter::kRunning, -1);
  };
  try {
    run();
    outcome = Counter::kSucceeded;
  } catch (const Error& error) {
    if (dynamic_cast<const Cancelled*>(&error)) outcome = Counter::kCancelled;
    if (dynamic_cast<const DeadlineExceeded*>(&error)) outcome = Counter::kDeadlineExceeded;
    if (dynamic_cast<const MemoryLimitExceeded*>(&error)) outcome = Counter::kMemoryLimitExceeded;
    if (dynamic_cast<const DeviceFailed*>(&error)) model.NoteFailure(device);
    throw;
  }
}

void Replica::Prepare(ExecutionContext& context, std::span<const TensorView> inputs,
                      const RunOptions& options) const {
  if (context.Bind(inputs, model.inputs())) return;
  const RunObserver is_in_time(options);  // Compiling takes long.
  std::vector<TensorInfo> infos = InfosOf(inputs);
  auto plan = model.loaded->GetPlan(model.RequestFor(infos, device), model.registry);
  if (plan->withholds_all()) plan->RequireComputed(0);
  context.SetPlan(std::move(plan), std::move(infos));
  Require(context.Bind(inputs, model.inputs()), "the inputs changed during the call");
}

void Replica::Charge(int64_t bytes) {
  const auto frees_idle_context = [](Replica& replica) { return replica.pool.Take(0) != nullptr; };
  for (;;) {
    int64_t used = model.working_bytes.load(std::memory_order_relaxed);
    if (bytes <= model.memory_limit - used) {
      if (model.working_bytes.compare_exchange_weak(used, used + bytes,
                                                    std::memory_order_relaxed)) {
        return Add(Counter::kWorkingBytes, bytes);
      }
    } else if (bytes > model.memory_limit ||
               std::ranges::none_of(model.replicas, frees_idle_context)) {
      throw MemoryLimitExceeded(Str("the run needs another ", bytes,
                                    " bytes of working memory, but ", used,
                                    " are in use and the limit is ", model.memory_limit));
    }
  }
}

void Replica::Refund(int64_t bytes) noexcept {
  Add(Counter::kWorkingBytes, -bytes);
  model.working_bytes.fetch_sub(bytes, std::memory_order_relaxed);
}

ModelState::ModelState(std::shared_ptr<const LoadedModel> model, const LoadOptions& options)
    : loaded(std::move(model)),
      devices(options.devices.empty() ? std::vector{DeviceId::Cpu()} : options.devices),
      threads(options.threads),
      memory_limit(options.memory_limit > 0 ? options.memory_limit : INT64_MAX),
      registry([&] {  // After the replicas, which may load the back end for GPUs.
        for (const DeviceId device : devices) replicas.emplace_back(*this, device);
        return RegisterBuiltins().snapshot();
      }()),
      request_{.outputs = options.outputs, .allow_tf32 = options.allow_tf32} {
  if (HasPrecision(options)) request_.SetPrecision(NameOf(options.precision));
  const ScopedFloatMode mode;
  Signature signature = loaded->GetSignature(options.outputs, registry);
  signature.Withhold(true, nullptr);
  for (const TensorInfo& input : options.inputs) {
    Require(request_.shapes.emplace(input.name, input.shape).second, "input ", Quoted(input.name),
            " is declared twice");
    signature.Declare(input);
  }
  if (const Names missing = signature.List(Variable::kMissingWeight); !missing.empty()) {
    Fail(loaded->parameters().empty() ? "there are no parameters, so the model lacks "
                                      : "the parameter file (is it that of another model?) lacks ",
         FirstFew(missing), "; if those are inputs, declare them in the options");
  }
  Names names = signature.List(Variable::kInput);
  num_inputs_ = names.size();
  for (const std::string& name : names) {
    // The extents in the file are those of a training batch.
    if (!request_.shapes.contains(name)) signature.Declare({name});
  }
  for (const Variable::Role role : {Variable::kLabel, Variable::kUnreadWeight}) {
    std::ranges::copy(signature.List(role), std::back_inserter(names));
  }

  const Graph graph = signature.Infer();
  for (const std::string& name : names) {
    const Variable& variable = signature.variables().at(name);
    TensorInfo info = {name, graph.values[variable.id].shape, graph.values[variable.id].dtype};
    if (!info.shape.has_rank() && variable.value.shape.has_rank()) {
      info.shape = Shape::OfRank(variable.value.shape.rank());
    }
    variables_.push_back(info);
    request_.shapes.emplace(name, Shape::Unknown());
    request_.dtypes[name] = variable.role == Variable::kInput ? info.dtype : DType::kUnknown;
    if (variable.is_read) request_.absent.insert(name);
    if (variable.saved != nullptr) request_.streamed.insert(name);
  }
  for (const Value& output : OutputsOf(graph)) {
    outputs_.push_back({signature.outputs()[outputs_.size()], output.shape, output.dtype});
  }
}

std::vector<TensorInfo> ModelState::Complete(std::span<const TensorInfo> inputs) const {
  std::vector<TensorInfo> whole;
  for (const auto& [name, shape, dtype] : inputs) {
    const TensorInfo& own =
        variables_[FindTensor(variables_, num_inputs_, "input", name, whole.size())];
    whole.push_back({own.name, shape.has_rank() ? shape : own.shape,
                     dtype != DType::kUnknown ? dtype : own.dtype});
  }
  for (const TensorInfo& own : this->inputs()) {
    if (own.shape.is_known() && std::ranges::count(whole, own.name, &TensorInfo::name) == 0) {
      whole.push_back(own);
    }
  }
  return whole;
}

PlanRequest ModelState::RequestFor(std::span<TensorInfo> inputs, DeviceId device) const {
  PlanRequest request = request_;
  request.device = device;
  std::vector<bool> is_given(variables_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorInfo& input = inputs[i];
    const size_t index = FindTensor(variables_, num_inputs_, "input", input.name, i);
    const TensorInfo& own = variables_[index];
    Shape& shape = request.shapes.at(own.name);
    WithContext([&] { return Str("input ", Quoted(own.name)); },
                [&] {
                  Require(!is_given[index], "it is given twice");
                  Require(input.shape.is_known(), "its shape ", input.shape, " is not fully known");
                  input.shape.CheckLimits();
                  Require(shape.Merge(input.shape), "its shape is ", input.shape,
                          ", but was declared as ", shape);
                  Require(input.dtype == own.dtype || index >= num_inputs_, "it is ", input.dtype,
                          ", but the model takes ", own.dtype,
                          "; convert it, or declare its dtype when loading the model");
                });
    is_given[index] = true;
    request.absent.erase(input.name = own.name);
  }
  return request;
}

Replica& ModelState::TakeLeast(std::optional<DeviceId> device,
                               std::atomic<int64_t>& (*count)(Replica&)) {
  for (;;) {
    Replica* least = nullptr;
    int64_t fewest = INT64_MAX;
    bool has_failed = true;
    for (Replica& replica : replicas) {
      const std::pair own(replica.has_failed(), count(replica).load(std::memory_order_relaxed));
      if (own >= std::pair(has_failed, fewest) || (device && replica.device != *device)) continue;
      least = &replica;
      std::tie(has_failed, fewest) = own;
    }
    if (least == nullptr) {
      Fail("the model was not loaded on ", *device, "; its devices are: ", Join(devices));
    }
    // Threads that come at once must not all take the same.
    if (count(*least).compare_exchange_weak(fewest, fewest + 1, std::memory_order_relaxed)) {
      return *least;
    }
  }
}

void ModelState::NoteFailure(DeviceId device) {
  for (Replica& replica : replicas) {
    if (replica.device != device) continue;
    replica.counter(Counter::kFailedDevices).store(1, std::memory_order_relaxed);
  }
}

}  // namespace opreg::internal
