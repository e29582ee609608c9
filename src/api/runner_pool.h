#ifndef OPREG_API_RUNNER_POOL_H_
#define OPREG_API_RUNNER_POOL_H_

#include <atomic>
#include <memory>

#include "api/runner.h"

namespace opreg {

// The runners that no thread is using. A runner serves any shape, so there are only about as many
// as there were runs at once. Thread-safe; it has no lock, so it also survives a fork.
class RunnerPool {
 public:
  static constexpr size_t kCapacity = 256;

  RunnerPool() = default;
  RunnerPool(const RunnerPool&) = delete;
  RunnerPool& operator=(const RunnerPool&) = delete;
  ~RunnerPool() { Clear(); }

  // One that was put with this key, else any, else null.
  std::unique_ptr<Runner> Take(uint64_t key) noexcept;
  // Destroys the runner if the pool is full.
  void Put(std::unique_ptr<Runner> runner, uint64_t key) noexcept;
  void Clear() noexcept;

 private:
  struct Slot {
    std::atomic<Runner*> runner = nullptr;
    std::atomic<uint64_t> key = 0;  // Only a hint.
  };

  std::atomic<size_t> used_ = 0;  // The slots after these have never been filled.
  Slot slots_[kCapacity];
};

}  // namespace opreg

#endif  // OPREG_API_RUNNER_POOL_H_
