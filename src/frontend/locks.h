// What the front end shares between threads. A child finds both in order after a fork.
#ifndef OPREG_FRONTEND_LOCKS_H_
#define OPREG_FRONTEND_LOCKS_H_

#include <memory>
#include <optional>

#include "base/process_lock.h"

namespace opreg::frontend {

// A shared pointer that may be replaced while others read it. Thread-safe.
template <typename T>
class SharedCell {
 public:
  explicit SharedCell(std::shared_ptr<T> value = nullptr) : value_(std::move(value)) {}

  std::shared_ptr<T> Load() const {
    const ProcessLock lock(LockId::kFrontEnd);
    return value_;
  }

  void Store(std::shared_ptr<T> value) {
    const ProcessLock lock(LockId::kFrontEnd);
    value_.swap(value);  // The old one dies after the unlock.
  }

 private:
  std::shared_ptr<T> value_;
};

// A recursive mutex that may be held for long. In a child, it is free unless the thread that forked
// holds it. Thread-safe.
class ForkSafeMutex {
 public:
  void lock() {
    ProcessLock lock(LockId::kFrontEnd);
    if (holder_ && holder_->is_current()) {
      ++depth_;
      return;
    }
    while (holder_ && !holder_->lost_in_fork()) lock.Wait();
    holder_ = ThreadMark::Current();
    depth_ = 1;
  }

  void unlock() {
    ProcessLock lock(LockId::kFrontEnd);
    if (--depth_ > 0) return;
    holder_.reset();
    lock.NotifyAll();
  }

 private:
  std::optional<ThreadMark> holder_;
  int depth_ = 0;
};

}  // namespace opreg::frontend

#endif  // OPREG_FRONTEND_LOCKS_H_
