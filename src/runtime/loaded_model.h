#ifndef OPREG_RUNTIME_LOADED_MODEL_H_
#define OPREG_RUNTIME_LOADED_MODEL_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/cache.h"
#include "graph/compile_cache.h"
#include "runtime/plan.h"

namespace opreg {

// A graph and its weights, and the plans that were compiled from them. Thread-safe.
class LoadedModel : public std::enable_shared_from_this<LoadedModel> {
 public:
  // What is kept although nobody uses it. Models are, for clients that create one per frame.
  static constexpr CacheLimits kIdleModels = {8, int64_t{256} << 20};
  // Plans and their later segments may also hold four times the weights, which grow when packed.
  static constexpr CacheLimits kIdlePlans = {16, int64_t{256} << 20};
  static constexpr CacheLimits kIdleSegments = {128, int64_t{256} << 20};

  // Models are found again by content, so all callers of one model share it, and threads that load
  // it at once load it once. The arguments are copied. Throws Error.
  static std::shared_ptr<const LoadedModel> Load(std::string_view symbol_json,
                                                 std::string_view parameter_file);

  // If `registry` read the graph from `symbol_json`, a later version of it reads that again.
  LoadedModel(Graph graph, Parameters parameters, const Snapshot& registry,
              std::string symbol_json = {});

  const Parameters& parameters() const { return parameters_; }
  Signature GetSignature(const Names& outputs, const Snapshot& registry) const;

  // Plans for a GPU, and so its copy of the weights, are kept only while someone holds this. It may
  // load the back end, so call it before taking the snapshot for such a plan. Throws Error.
  std::shared_ptr<const void> Lease(DeviceId device) const;

  // Equal requests from one snapshot of the global registry share a plan. Throws Error.
  std::shared_ptr<const Plan> GetPlan(const PlanRequest& request, const Snapshot& registry) const;

  Footprint footprint() const;

 private:
  struct DeviceCache {
    DeviceCache(const LoadedModel& model, std::shared_ptr<Device> device);

    const std::shared_ptr<Device> gpu;
    mutable Cache<Plan> plans;
    mutable Cache<Plan> private_plans;  // With one caller's own weights, so none is kept.
    mutable Cache<Segment> segments;
  };

  std::shared_ptr<const DeviceCache> CacheOf(DeviceId device) const;
  Footprint FootprintOf(const Segment& segment) const;

  const Graph graph_;
  const uint64_t graph_version_;
  const std::string symbol_json_;
  Parameters parameters_;  // Unchanged after the constructor.
  const CompactWeights compact_;
  HashSet<const Constant*> arrays_;  // Of the parameters.
  int64_t parameter_bytes_ = 0;

  mutable Cache<Graph> later_graphs_{/*objects=*/1};  // As a newer registry reads the symbol.
  mutable CompileCache compiled_;
  mutable Cache<DeviceCache> gpus_;
  std::shared_ptr<const DeviceCache> cpu_;
  mutable std::atomic<bool> has_later_segments_ = false;  // It orders nothing.
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_LOADED_MODEL_H_
