#include "api/model_state.h"

#include <algorithm>

#include "base/text.h"
#include "opreg/builtins.h"

namespace opreg {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

uint64_t HashShapes(std::span<const TensorView> inputs) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t hash = 0;
  for (const TensorView& input : inputs) {
    for (const int64_t extent : input.shape()) hash = (hash + extent) * kPrime;
    hash = ~hash;
  }
  return hash;
}

std::vector<std::shared_ptr<const LoadedModel::GpuLease>> LeaseGpus(
    const LoadedModel& model, std::span<const DeviceId> devices) {
  std::vector<std::shared_ptr<const LoadedModel::GpuLease>> leases;
  for (const DeviceId device : devices) {
    if (device.is_gpu()) leases.push_back(model.LeaseGpu(device.index()));
  }
  return leases;
}

}  // namespace

std::atomic<int64_t>& Replica::counter(Counter counter) {
  const int index = static_cast<int>(counter);
  Require(index >= 0 && index < kCounters, "there is no counter ", index);
  return counters_[index];
}

std::shared_ptr<const Plan> Replica::GetPlan(std::span<const Shape> shapes) const {
  PlanRequest request = model_.signature_.MakeRequest(shapes);
  if (device_.is_gpu()) {
    request.device = DeviceType::kGpu;
    request.gpu_index = device_.index();
    request.allow_tf32 = model_.allow_tf32_;
  }
  return model_.loaded_->GetPlan(request, model_.registry_);
}

void Replica::WithRunner(std::span<const TensorView> inputs, FunctionRef<void(Runner&)> body) {
  struct Loan {
    ~Loan() {
      if (runner) pool.Put(std::move(runner), key);
    }
    RunnerPool& pool;
    const uint64_t key;
    std::unique_ptr<Runner> runner = pool.Take(key);
  } loan{pool_, HashShapes(inputs)};
  if (!loan.runner) loan.runner = std::make_unique<Runner>(*this);
  body(*loan.runner);
}

void Replica::CountRun(FunctionRef<void()> body) {
  using Clock = std::chrono::steady_clock;
  struct Tally {
    ~Tally() {
      const std::chrono::nanoseconds time = Clock::now() - start;
      counters[static_cast<int>(Counter::kNanoseconds)].fetch_add(time.count(), kRelaxed);
      counters[static_cast<int>(outcome)].fetch_add(1, kRelaxed);
      counters[static_cast<int>(Counter::kRunning)].fetch_sub(1, kRelaxed);
    }
    std::atomic<int64_t>* const counters;
    const Clock::time_point start = Clock::now();
    Counter outcome = Counter::kFailed;
  } tally{counters_};
  try {
    body();
    tally.outcome = Counter::kSucceeded;
  } catch (const Cancelled&) {
    tally.outcome = Counter::kCancelled;
    throw;
  } catch (const DeadlineExceeded&) {
    tally.outcome = Counter::kDeadlineExceeded;
    throw;
  } catch (const MemoryLimitExceeded&) {
    tally.outcome = Counter::kMemoryLimitExceeded;
    throw;
  }
}

void Replica::Charge(int64_t bytes) {
  model_.Charge(bytes);
  counters_[static_cast<int>(Counter::kWorkingBytes)].fetch_add(bytes, kRelaxed);
}

void Replica::Refund(int64_t bytes) noexcept {
  counters_[static_cast<int>(Counter::kWorkingBytes)].fetch_sub(bytes, kRelaxed);
  model_.working_bytes_.fetch_sub(bytes, kRelaxed);
}

namespace internal {

ModelState::ModelState(std::shared_ptr<const LoadedModel> loaded, const LoadOptions& options)
    : loaded_(std::move(loaded)),
      gpus_(LeaseGpus(*loaded_, options.devices)),
      registry_(RegisterBuiltins().snapshot()),
      signature_(*loaded_, options, registry_),
      devices_(options.devices.empty() ? std::vector{DeviceId::Cpu()} : options.devices),
      threads_(options.threads),
      allow_tf32_(options.allow_tf32),
      memory_limit_(options.memory_limit > 0 ? options.memory_limit : INT64_MAX) {
  for (const DeviceId device : devices_) {
    replicas_.push_back(std::make_unique<Replica>(*this, device));
  }
}

int ModelState::ThreadsFor(const RunOptions& options) const {
  if (threads_ == 0 || options.threads == 0) return std::max(threads_, options.threads);
  return std::min(threads_, options.threads);
}

Replica& ModelState::AddRun(std::optional<DeviceId> device) {
  return AddToLeast(
      device, [](Replica & r) -> auto& { return r.counter(Counter::kRunning); });
}

Replica& ModelState::AddSession(std::optional<DeviceId> device) {
  return AddToLeast(
      device, [](Replica & r) -> auto& { return r.sessions(); });
}

Replica& ModelState::AddToLeast(std::optional<DeviceId> device,
                                FunctionRef<std::atomic<int64_t>&(Replica&)> count) {
  for (;;) {
    Replica* least = nullptr;
    int64_t fewest = INT64_MAX;
    for (const std::unique_ptr<Replica>& replica : replicas_) {
      if (device && replica->device() != *device) continue;
      if (const int64_t own = count(*replica).load(kRelaxed); own < fewest) {
        least = replica.get();
        fewest = own;
      }
    }
    if (least == nullptr) {
      Fail("the model was not loaded on ", *device, "; its devices are: ", Join(devices_));
    }
    // Threads that come at once must not all take the same.
    if (count(*least).compare_exchange_weak(fewest, fewest + 1, kRelaxed)) return *least;
  }
}

void ModelState::Charge(int64_t bytes) {
  const auto free_an_idle_runner = [&] {
    return std::any_of(replicas_.begin(), replicas_.end(),
                       [](const auto& replica) { return replica->pool().Take(0) != nullptr; });
  };
  for (;;) {
    int64_t used = working_bytes_.load(kRelaxed);
    if (bytes <= memory_limit_ - used) {
      if (working_bytes_.compare_exchange_weak(used, used + bytes, kRelaxed)) return;
    } else if (bytes > memory_limit_ || !free_an_idle_runner()) {
      throw MemoryLimitExceeded(Str("the run needs another ", bytes,
                                    " bytes of working memory, but ", used,
                                    " are in use and the limit is ", memory_limit_));
    }
  }
}

}  // namespace internal
}  // namespace opreg
