#include "runtime/loaded_model.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/immortal.h"
#include "format/symbol.h"
#include "opreg/builtins.h"
#include "opreg/device.h"

namespace opreg {
namespace {

struct LoadedModels {
  SharedCache all;
  RecentlyUsed idle{LoadedModel::kIdleModels, LoadedModel::kIdleModelBytes};
};
constinit Immortal<LoadedModels> loaded;

}  // namespace

std::shared_ptr<const LoadedModel> LoadedModel::Load(std::string_view symbol_json,
                                                     std::string_view parameter_file) {
  const ScopedFloatMode mode;
  const Snapshot registry = RegisterBuiltins().snapshot();
  return loaded->all.GetOrBuild<LoadedModel>(Digest::Of(symbol_json).Then(parameter_file), [&] {
    return std::make_shared<LoadedModel>(symbol_json, parameter_file, registry);
  });
}

LoadedModel::LoadedModel(std::string_view symbol_json, std::string_view parameter_file,
                         const Snapshot& registry)
    : graph_version_(registry.version()),
      graph_(ReadSymbolLeniently(symbol_json, registry)),
      symbol_json_(symbol_json),
      parameters_(parameter_file),
      idle_(parameters_) {}

Graph LoadedModel::ReadGraph(const Snapshot& registry) const {
  // Another version of the registry may parse the same attributes in another way.
  return registry.version() == graph_version_ ? graph_
                                              : ReadSymbolLeniently(symbol_json_, registry);
}

std::shared_ptr<const LoadedModel::GpuLease> LoadedModel::LeaseGpu(int index) const {
  std::shared_ptr<Device> device = OpenGpu(index);
  return leases_.GetOrBuild<GpuLease>(
      Digest::Of(Str(reinterpret_cast<uintptr_t>(device.get()))),
      [&] { return std::make_shared<GpuLease>(device, parameters_); });
}

std::shared_ptr<const Plan> LoadedModel::GetPlan(const PlanRequest& request,
                                                 const Snapshot& registry) const {
  const auto lease = request.device == DeviceType::kGpu ? LeaseGpu(request.gpu_index) : nullptr;
  const std::shared_ptr<Device> gpu = lease ? lease->device : nullptr;
  IdlePrograms& idle = lease ? lease->idle : idle_;
  const Digest key = request.digest().Then(Str(registry.version()));
  auto plan = plans_.GetOrBuild<Plan>(lease ? key.Then(lease->id) : key, [&] {
    const ScopedFloatMode mode;
    const PassContext context{registry, request.device, request.optimize, &constants_, gpu.get()};
    return std::make_shared<Plan>(ReadGraph(registry), parameters_, request, context, gpu, &idle);
  });
  if (plan->sequel() != nullptr) has_stages_.store(true, std::memory_order_relaxed);
  if (!request.weights.empty()) return plan;  // Nobody else can ask for this one.

  idle.KeepPlan(plan, plan->program());
  loaded->idle.Keep(shared_from_this(), {{this, CountBytes()}});
  return plan;
}

int64_t LoadedModel::CountBytes() const {
  // Stages come with the data, after the model has been counted.
  if (has_stages_.load(std::memory_order_relaxed)) return INT64_MAX;
  constexpr int64_t kBytesPerSymbolByte = 4;  // Roughly, with the graph.
  return parameters_.bytes() + kBytesPerSymbolByte * std::ssize(symbol_json_) + idle_.plan_bytes();
}

}  // namespace opreg
