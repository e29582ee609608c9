#ifndef OPREG_RUNTIME_LOADED_MODEL_H_
#define OPREG_RUNTIME_LOADED_MODEL_H_

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "base/shared_cache.h"
#include "runtime/idle_programs.h"
#include "runtime/parameters.h"
#include "runtime/plan.h"

namespace opreg {

// A symbol and its weights, and the plans that were compiled from them. Thread-safe.
class LoadedModel : public std::enable_shared_from_this<LoadedModel> {
 public:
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
  // As the file has it, with no weights filled in, and with any unsupported nodes.
  Graph ReadGraph(const Snapshot& registry) const;

  // A model's stay on one GPU. Idle plans for that GPU, and so its copy of the weights, are kept
  // only for as long as someone holds this.
  struct GpuLease {
    GpuLease(std::shared_ptr<Device> gpu, const Parameters& parameters)
        : device(std::move(gpu)), idle(parameters) {}
    std::shared_ptr<Device> device;
    const Digest id = Digest::Unique();  // A plan belongs to the lease that keeps its stages.
    mutable IdlePrograms idle;
  };
  // May load the back end, so call it before taking the snapshot for such a plan. Throws Error.
  std::shared_ptr<const GpuLease> LeaseGpu(int index) const;

  // Equal requests from one snapshot of the global registry share a plan. Throws Error.
  std::shared_ptr<const Plan> GetPlan(const PlanRequest& request, const Snapshot& registry) const;

 private:
  int64_t CountBytes() const;  // That the model and its idle plans keep alive.

  const uint64_t graph_version_;  // Of the registry whose parsers read `graph_`.
  const Graph graph_;
  const std::string symbol_json_;  // After the graph, so that a text that is refused is not copied.
  const Parameters parameters_;

  mutable SharedCache plans_;
  mutable SharedCache leases_;
  mutable SharedCache constants_;  // Folded and packed weights.
  mutable IdlePrograms idle_;      // For the CPU.
  mutable std::atomic<bool> has_stages_ = false;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_LOADED_MODEL_H_
