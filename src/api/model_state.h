// What stands behind a Model: one replica for each of its devices. Everything here is thread-safe.
// Its counters order nothing, so all are relaxed.
#ifndef OPREG_API_MODEL_STATE_H_
#define OPREG_API_MODEL_STATE_H_

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "api/runner_pool.h"
#include "api/signature.h"

namespace opreg {

// A model on one device.
class Replica final : public MemoryAccount {
 public:
  Replica(internal::ModelState& model, DeviceId device) : model_(model), device_(device) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  internal::ModelState& model() const { return model_; }
  DeviceId device() const { return device_; }
  RunnerPool& pool() { return pool_; }

  std::atomic<int64_t>& counter(Counter counter);  // Throws Error if there is no such one.
  std::atomic<int64_t>& sessions() { return sessions_; }

  // For one shape of each of the signature's variables.
  std::shared_ptr<const Plan> GetPlan(std::span<const Shape> shapes) const;

  // Lends `body` a runner, if possible one that last had inputs of these shapes.
  void WithRunner(std::span<const TensorView> inputs, FunctionRef<void(Runner&)> body);

  // Runs `body` and counts how it ends. The caller has added it to Counter::kRunning.
  void CountRun(FunctionRef<void()> body);

  void Charge(int64_t bytes) override;
  void Refund(int64_t bytes) noexcept override;

 private:
  static constexpr int kCounters = static_cast<int>(Counter::kWorkingBytes) + 1;

  internal::ModelState& model_;
  const DeviceId device_;
  std::atomic<int64_t> counters_[kCounters] = {};
  std::atomic<int64_t> sessions_ = 0;
  RunnerPool pool_;  // Last, because its runners refund their memory.
};

namespace internal {

class ModelState {
 public:
  ModelState(std::shared_ptr<const LoadedModel> loaded, const LoadOptions& options);

  const Signature& signature() const { return signature_; }
  std::span<const DeviceId> devices() const { return devices_; }
  std::span<const std::unique_ptr<Replica>> replicas() const { return replicas_; }
  int ThreadsFor(const RunOptions& options) const;
  RandomSource& random() { return random_; }  // Sessions have their own.

  // These choose the replica with the fewest, among those on `device` if that is given, and add one
  // to its count. They throw Error if the model is not on that device.
  Replica& AddRun(std::optional<DeviceId> device);
  Replica& AddSession(std::optional<DeviceId> device);

 private:
  friend class opreg::Replica;

  Replica& AddToLeast(std::optional<DeviceId> device,
                      FunctionRef<std::atomic<int64_t>&(Replica&)> count);
  void Charge(int64_t bytes);

  const std::shared_ptr<const LoadedModel> loaded_;
  const std::vector<std::shared_ptr<const LoadedModel::GpuLease>> gpus_;
  const Snapshot registry_;  // One for all runs, so that they all use the same kernels.
  const Signature signature_;
  const std::vector<DeviceId> devices_;
  const int threads_;
  const bool allow_tf32_;
  const int64_t memory_limit_;
  std::atomic<int64_t> working_bytes_ = 0;
  RandomSource random_;
  std::vector<std::unique_ptr<Replica>> replicas_;
};

}  // namespace internal
}  // namespace opreg

#endif  // OPREG_API_MODEL_STATE_H_
