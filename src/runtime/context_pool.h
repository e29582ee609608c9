#ifndef OPREG_RUNTIME_CONTEXT_POOL_H_
#define OPREG_RUNTIME_CONTEXT_POOL_H_

#include <atomic>
#include <memory>
#include <span>

#include "runtime/execution_context.h"

namespace opreg {

// The contexts that no thread is using. A context serves any shape, so there are only about as many
// as there were runs at once. Thread-safe; it has no lock, so it also survives a fork.
class ContextPool {
 public:
  static constexpr size_t kCapacity = 256;

  ~ContextPool() { Clear(); }

  // One that was put with this key, else any, else null.
  std::unique_ptr<ExecutionContext> Take(uint64_t key) noexcept {
    for (const bool takes_any : {false, true}) {
      for (Slot& slot : std::span(slots_, used_.load(kRelaxed))) {
        if (slot.context.load(kRelaxed) == nullptr) continue;
        if (!takes_any && slot.key.load(kRelaxed) != key) continue;
        // Pairs with the release in Put.
        ExecutionContext* context = slot.context.exchange(nullptr, std::memory_order_acquire);
        if (context != nullptr) return std::unique_ptr<ExecutionContext>(context);
      }
    }
    return nullptr;
  }

  // Destroys the context if the pool is full.
  void Put(std::unique_ptr<ExecutionContext> context, uint64_t key) noexcept {
    ExecutionContext* const idle = context.release();
    for (size_t i = 0; i < kCapacity; ++i) {
      ExecutionContext* found = slots_[i].context.load(kRelaxed);
      if (found != nullptr) continue;
      size_t used = used_.load(kRelaxed);
      while (used <= i && !used_.compare_exchange_weak(used, i + 1, kRelaxed)) {
      }
      if (slots_[i].context.compare_exchange_strong(found, idle, std::memory_order_release,
                                                    kRelaxed)) {
        return slots_[i].key.store(key, kRelaxed);
      }
    }
    delete idle;
  }

  void Clear() noexcept {
    // Pairs with the release in Put.
    for (Slot& slot : slots_) delete slot.context.exchange(nullptr, std::memory_order_acquire);
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  struct Slot {
    std::atomic<ExecutionContext*> context = nullptr;
    std::atomic<uint64_t> key = 0;  // Only a hint.
  };

  std::atomic<size_t> used_ = 0;  // The slots after these have never been filled.
  Slot slots_[kCapacity];
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_CONTEXT_POOL_H_
