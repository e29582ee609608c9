#ifndef OPREG_RUNTIME_LOADED_MODEL_H_
#define OPREG_RUNTIME_LOADED_MODEL_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/shared_cache.h"
#include "runtime/parameters.h"
#include "runtime/plan.h"
#include "runtime/recently_used.h"

namespace opreg {

// A symbol and its weights, and the plans that were compiled from them. Thread-safe.
class LoadedModel : public std::enable_shared_from_this<LoadedModel> {
 public:
  // A model keeps this many plans that nobody uses, and through them its packed weights.
  static constexpr size_t kIdlePlans = 16;
  // Models that nobody uses are kept within these bounds, for clients that create per frame.
  static constexpr size_t kIdleModels = 8;
  static constexpr int64_t kIdleModelBytes = int64_t{256} << 20;

  // Models are found again by content, so all callers of one model share it, and threads that load
  // it at once load it once. The arguments are copied. Throws Error.
  static std::shared_ptr<const LoadedModel> Load(std::string_view symbol_json,
                                                 std::string_view parameter_file);

  LoadedModel(std::string_view symbol_json, std::string_view parameter_file,
              const Snapshot& registry);

  const Parameters& parameters() const { return parameters_; }
  // As the file has it, with no weights filled in.
  Graph ReadGraph(const Snapshot& registry) const;

  // A model's stay on one GPU. Idle plans for that GPU, and so its copy of the weights, are kept
  // only for as long as someone holds this.
  struct GpuLease {
    std::shared_ptr<Device> device;
    mutable RecentlyUsed idle_plans{kIdlePlans, INT64_MAX};
  };
  // May load the back end, so call it before taking the snapshot for such a plan. Throws Error.
  std::shared_ptr<const GpuLease> LeaseGpu(int index) const;

  // Equal requests from one snapshot of the global registry share a plan. Throws Error.
  std::shared_ptr<const Plan> GetPlan(const PlanRequest& request, const Snapshot& registry) const;

 private:
  std::shared_ptr<const Plan> Compile(const PlanRequest& request, const Snapshot& registry,
                                      const std::shared_ptr<Device>& gpu) const;
  int64_t CountBytes() const;  // That the model and its idle plans keep alive.

  const std::string symbol_json_;
  const uint64_t graph_version_;  // Of the registry whose parsers read `graph_`.
  const Graph graph_;
  const Parameters parameters_;

  mutable SharedCache plans_;
  mutable SharedCache leases_;
  mutable SharedCache constants_;  // Folded and packed weights.
  mutable RecentlyUsed idle_plans_{kIdlePlans, INT64_MAX};
  mutable std::atomic<int64_t> bytes_ = 0;  // The latest CountBytes, or 0.
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_LOADED_MODEL_H_
