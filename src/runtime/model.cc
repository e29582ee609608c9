#include "runtime/model.h"

#include "base/immortal.h"
#include "device/float_mode.h"
#include "format/symbol.h"
#include "opreg/builtins.h"

namespace opreg {
namespace {

struct LoadedModels {
  SharedCache all;
  RecentlyUsed idle{Model::kIdleModels, Model::kIdleModelBytes};
};
constinit Immortal<LoadedModels> loaded;

// A rough figure for everything in a plan besides its constants.
constexpr int64_t kBytesPerStep = 2048;

}  // namespace

std::shared_ptr<const Model> Model::Load(std::string_view symbol_json,
                                         std::string_view parameter_file) {
  const ScopedFloatMode mode;
  const Snapshot registry = RegisterBuiltins().snapshot();
  return loaded->all.GetOrBuild<Model>(Digest::Of(symbol_json).Then(parameter_file), [&] {
    return std::make_shared<Model>(symbol_json, parameter_file, registry);
  });
}

Model::Model(std::string_view symbol_json, std::string_view parameter_file,
             const Snapshot& registry)
    : symbol_json_(symbol_json),
      graph_version_(registry.version()),
      graph_(ReadSymbol(symbol_json, registry)),
      parameters_(parameter_file) {}

std::shared_ptr<const Plan> Model::GetPlan(const PlanRequest& request,
                                           const Snapshot& registry) const {
  auto plan = plans_.GetOrBuild<Plan>(request.digest().Then(Str(registry.version())),
                                      [&] { return Compile(request, registry); });
  if (!request.weights.empty()) return plan;  // Nobody else can ask for this one.

  // Plans share most of their constants, so the model is charged for those of the latest.
  int64_t bytes = parameters_.bytes() + 4 * std::ssize(symbol_json_);
  for (const Constant* constant : plan->program().ListConstants()) {
    if (!parameters_.Owns(constant)) bytes += constant->bytes.size();
  }
  idle_plans_.Touch(plan, kBytesPerStep * std::ssize(plan->program().steps()));
  loaded->idle.Touch(shared_from_this(), bytes + idle_plans_.bytes());
  return plan;
}

std::shared_ptr<const Plan> Model::Compile(const PlanRequest& request,
                                           const Snapshot& registry) const {
  const ScopedFloatMode mode;
  // Another version of the registry may parse the same attributes in another way.
  Graph graph = registry.version() == graph_version_ ? graph_ : ReadSymbol(symbol_json_, registry);
  const PassContext context{registry, request.device, request.optimize, &constants_};
  return std::make_shared<Plan>(std::move(graph), parameters_, request, context);
}

}  // namespace opreg
