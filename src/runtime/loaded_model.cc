#include "runtime/loaded_model.h"

#include <algorithm>

#include "base/immortal.h"
#include "device/float_mode.h"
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

// Rough figures for everything in a model and in a plan besides their constants.
constexpr int64_t kBytesPerSymbolByte = 4;
constexpr int64_t kBytesPerStep = 4096;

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
    : symbol_json_(symbol_json),
      graph_version_(registry.version()),
      graph_(ReadSymbol(symbol_json, registry)),
      parameters_(parameter_file) {}

Graph LoadedModel::ReadGraph(const Snapshot& registry) const {
  // Another version of the registry may parse the same attributes in another way.
  return registry.version() == graph_version_ ? graph_ : ReadSymbol(symbol_json_, registry);
}

std::shared_ptr<const LoadedModel::GpuLease> LoadedModel::LeaseGpu(int index) const {
  std::shared_ptr<Device> device = OpenGpu(index);
  return leases_.GetOrBuild<GpuLease>(Digest::Of(Str(reinterpret_cast<uintptr_t>(device.get()))),
                                      [&] {
                                        auto lease = std::make_shared<GpuLease>();
                                        lease->device = device;
                                        return lease;
                                      });
}

std::shared_ptr<const Plan> LoadedModel::GetPlan(const PlanRequest& request,
                                                 const Snapshot& registry) const {
  const auto lease = request.device == DeviceType::kGpu ? LeaseGpu(request.gpu_index) : nullptr;
  auto plan = plans_.GetOrBuild<Plan>(request.digest().Then(Str(registry.version())), [&] {
    return Compile(request, registry, lease ? lease->device : nullptr);
  });
  if (!request.weights.empty()) return plan;  // Nobody else can ask for this one.

  const bool is_new = (lease ? lease->idle_plans : idle_plans_).Touch(plan, 0);
  int64_t bytes = bytes_.load(std::memory_order_relaxed);
  if (is_new || bytes == 0) {
    bytes = CountBytes();
    bytes_.store(bytes, std::memory_order_relaxed);
  }
  loaded->idle.Touch(shared_from_this(), bytes);
  return plan;
}

int64_t LoadedModel::CountBytes() const {
  int64_t bytes = parameters_.bytes() + kBytesPerSymbolByte * std::ssize(symbol_json_);
  const std::vector<std::shared_ptr<const void>> plans = idle_plans_.List();
  std::vector<const Constant*> constants;
  for (const std::shared_ptr<const void>& plan : plans) {
    const Plan& kept = *static_cast<const Plan*>(plan.get());
    if (kept.sequel() != nullptr) return INT64_MAX;  // Its stages grow with the data that it sees.
    const Program& program = kept.program();
    bytes += kBytesPerStep * std::ssize(program.steps());
    const std::vector<const Constant*> own = program.ListConstants();
    constants.insert(constants.end(), own.begin(), own.end());
  }
  // Plans share the constants that do not depend on their shapes.
  std::sort(constants.begin(), constants.end());
  constants.erase(std::unique(constants.begin(), constants.end()), constants.end());
  for (const Constant* constant : constants) {
    if (!parameters_.Owns(constant)) bytes += constant->bytes.size();
  }
  return bytes;
}

std::shared_ptr<const Plan> LoadedModel::Compile(const PlanRequest& request,
                                                 const Snapshot& registry,
                                                 const std::shared_ptr<Device>& gpu) const {
  const ScopedFloatMode mode;
  const PassContext context{registry, request.device, request.optimize, &constants_, gpu.get()};
  return std::make_shared<Plan>(ReadGraph(registry), parameters_, request, context, gpu);
}

}  // namespace opreg
