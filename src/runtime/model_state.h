// What stands behind a Model and its sessions. Everything here is thread-safe. The counters order
// nothing, so all are relaxed.
#ifndef OPREG_RUNTIME_MODEL_STATE_H_
#define OPREG_RUNTIME_MODEL_STATE_H_

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "runtime/context_pool.h"
#include "runtime/loaded_model.h"

namespace opreg::internal {

// The options of a program that was compiled earlier end before that field.
inline bool HasPrecision(const LoadOptions& options) {
  return options.struct_size != offsetof(LoadOptions, precision);
}

// A model on one device.
struct Replica final : MemoryAccount {
  Replica(ModelState& owner, DeviceId id);

  std::atomic<int64_t>& counter(Counter counter);  // Throws Error if there is no such one.
  void Add(Counter which, int64_t n) { counter(which).fetch_add(n, std::memory_order_relaxed); }
  bool has_failed() { return counter(Counter::kFailedDevices).load(std::memory_order_relaxed) > 0; }
  // Runs `run` and counts how it ends. The caller has added it to Counter::kRunning.
  void Count(FunctionRef<void()> run);

  // Binds these tensors, after giving `context` the plan for them if it lacks that. Throws Error.
  void Prepare(ExecutionContext& context, std::span<const TensorView> inputs,
               const RunOptions& options) const;

  void Charge(int64_t bytes) override;
  void Refund(int64_t bytes) noexcept override;

  ModelState& model;
  const DeviceId device;
  const std::shared_ptr<const void> lease;
  std::atomic<int64_t> counters[static_cast<int>(Counter::kFailedDevices) + 1] = {};
  std::atomic<int64_t> sessions = 0;
  ContextPool pool;  // Last, because its contexts refund their memory.
};

class ModelState {
 public:
  // Throws Error if weights are missing, or if the options do not fit the model.
  ModelState(std::shared_ptr<const LoadedModel> model, const LoadOptions& options);

  std::span<const TensorInfo> inputs() const { return {variables_.data(), num_inputs_}; }
  std::span<const TensorInfo> outputs() const { return outputs_; }

  // `inputs` with what they leave open taken from inputs(), and with names.
  std::vector<TensorInfo> Complete(std::span<const TensorInfo> inputs) const;
  // Checks `inputs`, and gives each the name of its variable. Throws Error.
  PlanRequest RequestFor(std::span<TensorInfo> inputs, DeviceId device) const;

  // The replica with the lowest `count`, among those on `device` if that is given. It adds one to
  // that count. One that has failed comes last. Throws Error if the model is not on that device.
  Replica& TakeLeast(std::optional<DeviceId> device, std::atomic<int64_t>& (*count)(Replica&));

  void NoteFailure(DeviceId device);

  const std::shared_ptr<const LoadedModel> loaded;
  const std::vector<DeviceId> devices;
  const int threads;
  const int64_t memory_limit;
  std::atomic<int64_t> working_bytes = 0;
  std::deque<Replica> replicas;
  const Snapshot registry;  // One for all runs, so that they all use the same kernels.
  RandomSource random;      // Sessions have their own.

 private:
  std::vector<TensorInfo> variables_;  // The inputs, and then the labels.
  size_t num_inputs_ = 0;
  std::vector<TensorInfo> outputs_;
  PlanRequest request_;  // With what the options declare, and no input given.
};

}  // namespace opreg::internal

#endif  // OPREG_RUNTIME_MODEL_STATE_H_
