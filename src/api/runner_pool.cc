#include "api/runner_pool.h"

namespace opreg {

std::unique_ptr<Runner> RunnerPool::Take(uint64_t key) noexcept {
  for (const bool takes_any : {false, true}) {
    for (Slot& slot : std::span(slots_, used_.load(std::memory_order_relaxed))) {
      if (slot.runner.load(std::memory_order_relaxed) == nullptr) continue;
      if (!takes_any && slot.key.load(std::memory_order_relaxed) != key) continue;
      // Pairs with the release in Put.
      if (Runner* runner = slot.runner.exchange(nullptr, std::memory_order_acquire)) {
        return std::unique_ptr<Runner>(runner);
      }
    }
  }
  return nullptr;
}

void RunnerPool::Put(std::unique_ptr<Runner> runner, uint64_t key) noexcept {
  Runner* const idle = runner.release();
  for (size_t i = 0; i < kCapacity; ++i) {
    Runner* found = slots_[i].runner.load(std::memory_order_relaxed);
    if (found != nullptr) continue;
    size_t used = used_.load(std::memory_order_relaxed);
    while (used <= i && !used_.compare_exchange_weak(used, i + 1, std::memory_order_relaxed)) {
    }
    if (slots_[i].runner.compare_exchange_strong(found, idle, std::memory_order_release,
                                                 std::memory_order_relaxed)) {
      slots_[i].key.store(key, std::memory_order_relaxed);
      return;
    }
  }
  delete idle;
}

void RunnerPool::Clear() noexcept {
  for (Slot& slot : slots_) {
    delete slot.runner.exchange(nullptr, std::memory_order_acquire);  // Pairs with Put.
  }
}

}  // namespace opreg
