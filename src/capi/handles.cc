#include "capi/handles.h"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/process_lock.h"

namespace opreg::capi {

// Slots are never freed, so a stale handle can always be looked at.
struct alignas(64) Slot {
  // Whoever waits for `mutex` holds `turnstile`, so a thread that calls in a loop cannot keep
  // overtaking it.
  std::unique_lock<std::mutex> Lock() {
    const std::lock_guard in_line(turnstile);
    return std::unique_lock(mutex);
  }

  std::mutex turnstile;
  std::mutex mutex;
  std::atomic<pthread_t> holder = {};  // Only ever compared with the reader's own thread.
  // The live handle, or else the next one. Written under `mutex`; read without it only to refuse.
  std::atomic<uint64_t> handle = 0;

  // Guarded by `mutex`.
  Object* object = nullptr;
  bool lost_in_fork = false;

  Slot* next_free = nullptr;  // Guarded by LockId::kHandles.
};

namespace {

// A handle is kTag + generation * kSlots + index. The tag keeps it apart from every real address,
// which a garbage collector might follow.
constexpr uint64_t kPageSlots = 256;
constexpr uint64_t kPages = 1 << 16;
constexpr uint64_t kSlots = kPages * kPageSlots;
constexpr uint64_t kTag = uint64_t{1} << 60;

constinit std::atomic<Slot*> pages[kPages] = {};

// Guarded by LockId::kHandles.
constinit uint64_t pages_used = 0;
constinit Slot* first_free = nullptr;

Slot* TakeFreeSlot() {
  const ProcessLock lock(LockId::kHandles);
  if (first_free == nullptr) {
    Require(pages_used < kPages, "there are ", kSlots, " handles, which is the limit");
    auto* page = new Slot[kPageSlots];
    for (uint64_t i = kPageSlots; i-- > 0;) {
      page[i].handle = kTag + pages_used * kPageSlots + i;
      page[i].next_free = std::exchange(first_free, &page[i]);
    }
    pages[pages_used++].store(page, std::memory_order_release);  // Pairs with FindSlot.
  }
  return std::exchange(first_free, first_free->next_free);
}

Slot* FindSlot(uint64_t handle) {
  // Pairs with the release in TakeFreeSlot.
  Slot* page = pages[handle % kSlots / kPageSlots].load(std::memory_order_acquire);
  return page == nullptr ? nullptr : &page[handle % kPageSlots];
}

// An object that another thread was using may be half changed, so the child gives it up.
void AfterForkInChild() {
  for (uint64_t page = 0; page < pages_used; ++page) {
    for (uint64_t i = 0; i < kPageSlots; ++i) {
      Slot& slot = pages[page].load(std::memory_order_relaxed)[i];
      std::construct_at(&slot.turnstile);
      if (slot.holder.load(std::memory_order_relaxed) == pthread_self()) continue;
      if (slot.mutex.try_lock()) {
        slot.mutex.unlock();
        continue;
      }
      std::construct_at(&slot.mutex);
      slot.holder.store({}, std::memory_order_relaxed);
      slot.lost_in_fork = true;
    }
  }
}

__attribute__((constructor(101))) void InstallForkHandler() {
  pthread_atfork(nullptr, nullptr, AfterForkInChild);
}

}  // namespace

void* MakeHandle(std::unique_ptr<Object> object) {
  Slot& slot = *TakeFreeSlot();
  const auto lock = slot.Lock();
  slot.object = object.release();
  slot.lost_in_fork = false;
  return reinterpret_cast<void*>(slot.handle.load());  // NOLINT(performance-no-int-to-ptr)
}

HandleLock::HandleLock(void* handle, const char* noun)
    : slot_(FindSlot(reinterpret_cast<uint64_t>(handle))) {
  const auto require_valid = [&](bool is_valid) {
    Require(is_valid, "the handle of ", noun, " is not valid: it was freed, or never created");
  };
  Require(handle != nullptr, "the handle of ", noun, " is NULL");
  // A stale handle must not wait for whoever has its slot now.
  require_valid(slot_ != nullptr && slot_->handle == reinterpret_cast<uint64_t>(handle));
  Require(slot_->holder.load(std::memory_order_relaxed) != pthread_self(),
          "the handle is in use by this thread: a callback must not call back into it");
  auto lock = slot_->Lock();
  require_valid(slot_->handle == reinterpret_cast<uint64_t>(handle) && slot_->object != nullptr);
  Require(!slot_->lost_in_fork || slot_->object->survives_fork(),
          "another thread was using the handle when the process forked");
  slot_->holder.store(pthread_self(), std::memory_order_relaxed);
  lock.release();
}

HandleLock::~HandleLock() {
  const bool is_retired = slot_->object == nullptr;
  slot_->holder.store({}, std::memory_order_relaxed);
  slot_->mutex.unlock();
  if (!is_retired) return;
  const ProcessLock lock(LockId::kHandles);
  slot_->next_free = std::exchange(first_free, slot_);
}

Object* HandleLock::object() const { return slot_->object; }

std::unique_ptr<Object> HandleLock::Retire() noexcept {
  slot_->handle += kSlots;
  return std::unique_ptr<Object>(std::exchange(slot_->object, nullptr));
}

}  // namespace opreg::capi
