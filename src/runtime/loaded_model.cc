#include "runtime/loaded_model.h"

#include "base/float_mode.h"
#include "base/immortal.h"
#include "format/symbol.h"
#include "opreg/builtins.h"
#include "opreg/device.h"

namespace opreg {
namespace {

struct ModelCache : Cache<LoadedModel> {
  ModelCache() : Cache(LoadedModel::kIdleModels, &LoadedModel::footprint) {}
};
constinit Immortal<ModelCache> models;

}  // namespace

std::shared_ptr<const LoadedModel> LoadedModel::Load(std::string_view symbol_json,
                                                     std::string_view parameter_file) {
  const ScopedFloatMode mode;
  const Snapshot registry = RegisterBuiltins().snapshot();
  return models->GetOrBuild(Digest::Of(symbol_json).Then(parameter_file), [&] {
    Graph graph = ReadSymbolLeniently(symbol_json, registry);
    return std::make_shared<LoadedModel>(std::move(graph), ReadParameters(parameter_file), registry,
                                         std::string(symbol_json));
  });
}

LoadedModel::LoadedModel(Graph graph, Parameters parameters, const Snapshot& registry,
                         std::string symbol_json)
    : graph_(std::move(graph)),
      graph_version_(registry.version()),
      symbol_json_(std::move(symbol_json)),
      parameters_(std::move(parameters)),
      compact_(graph_, parameters_, registry) {
  for (const auto& [name, array] : parameters_) {
    if (!array.constant || !arrays_.insert(array.constant.get()).second) continue;
    parameter_bytes_ += HolderOf(*array.constant)->bytes.size();
  }
  cpu_ = std::make_shared<DeviceCache>(*this, nullptr);
}

LoadedModel::DeviceCache::DeviceCache(const LoadedModel& model, std::shared_ptr<Device> device)
    : gpu(std::move(device)),
      plans({kIdlePlans.objects, kIdlePlans.bytes + 4 * model.parameter_bytes_},
            [&model](const Plan& plan) { return model.FootprintOf(*plan.first()); }),
      segments({kIdleSegments.objects, kIdleSegments.bytes + 4 * model.parameter_bytes_},
               [&model](const Segment& segment) { return model.FootprintOf(segment); }) {}

Signature LoadedModel::GetSignature(const Names& outputs, const Snapshot& registry) const {
  if (registry.version() == graph_version_ || symbol_json_.empty()) {
    return {graph_, parameters_, outputs, registry};
  }
  // A plug-in may have added operators, or may parse the same attributes in another way.
  const auto graph = later_graphs_.GetOrBuild({registry.version()}, [&] {
    return std::make_shared<Graph>(ReadSymbolLeniently(symbol_json_, registry));
  });
  return {*graph, parameters_, outputs, registry};
}

std::shared_ptr<const void> LoadedModel::Lease(DeviceId device) const { return CacheOf(device); }

std::shared_ptr<const LoadedModel::DeviceCache> LoadedModel::CacheOf(DeviceId device) const {
  if (!device.is_gpu()) return cpu_;
  const std::shared_ptr<Device> gpu = OpenGpu(device.index());
  return gpus_.GetOrBuild({reinterpret_cast<uintptr_t>(gpu.get())},
                          [&] { return std::make_shared<DeviceCache>(*this, gpu); });
}

std::shared_ptr<const Plan> LoadedModel::GetPlan(const PlanRequest& request,
                                                 const Snapshot& registry) const {
  const std::shared_ptr<const DeviceCache> cache = CacheOf(request.device);
  Cache<Plan>& plans = request.weights.empty() ? cache->plans : cache->private_plans;
  auto plan = plans.GetOrBuild(request.digest().Then(Str(registry.version())), [&] {
    const ScopedFloatMode mode;
    const PassContext context{registry, cache->gpu ? DeviceType::kGpu : DeviceType::kCpu,
                              request.optimize, &compiled_, cache->gpu.get()};
    return std::make_shared<Plan>(GetSignature(request.outputs, registry), request, context,
                                  cache->gpu, &cache->segments, &compact_);
  });
  if (plan->first()->rest()) has_later_segments_.store(true, std::memory_order_relaxed);
  if (!symbol_json_.empty()) models->Remeasure(shared_from_this());
  return plan;
}

Footprint LoadedModel::footprint() const {
  // Later segments come with the data, after the model has been measured.
  if (has_later_segments_.load(std::memory_order_relaxed)) return {{this, INT64_MAX}};
  constexpr int64_t kBytesPerSymbolByte = 4;  // Roughly, with the graph.
  return {{this, parameter_bytes_ + kBytesPerSymbolByte * std::ssize(symbol_json_) +
                     cpu_->plans.bytes()}};
}

Footprint LoadedModel::FootprintOf(const Segment& segment) const {
  constexpr int64_t kBytesPerStep = 4096;  // A rough figure for all but the constants.
  Footprint footprint = {{&segment, kBytesPerStep * std::ssize(segment.steps())}};
  for (const Constant* constant : segment.ListConstants()) {
    footprint.emplace(constant, constant->bytes.size());
  }
  for (const Constant* array : arrays_) footprint.erase(HolderOf(*array));
  return footprint;
}

}  // namespace opreg
