// The library's process-wide locks. They need no construction and are never destroyed, and fork
// takes them all, so a child finds what they protect in order.
#ifndef OPREG_BASE_PROCESS_LOCK_H_
#define OPREG_BASE_PROCESS_LOCK_H_

#include <pthread.h>

#include <cstdint>

namespace opreg {

// A thread holds at most one at a time, briefly, and runs no foreign code meanwhile.
enum class LockId { kRegistryWriter, kOnceBlocks, kCaches, kHandles, kFrontEnd, kCount };

// Holds one lock for its lifetime. It belongs to the thread that made it.
class [[nodiscard]] ProcessLock {
 public:
  explicit ProcessLock(LockId id);
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock();

  // Lets go of the lock until another holder calls NotifyAll. May also return for no reason.
  void Wait();
  void NotifyAll();

 private:
  struct Monitor* monitor_;
};

// Names the thread that took on some long task, so that those who would wait for it can tell that
// a fork has left it behind. Thread-compatible.
class ThreadMark {
 public:
  static ThreadMark Current();

  bool is_current() const;
  bool lost_in_fork() const;
  bool operator==(const ThreadMark& other) const {
    return pthread_equal(thread_, other.thread_) != 0;
  }

 private:
  pthread_t thread_{};
  uint64_t forks_ = 0;
};

// How many forks lie between the process that loaded the library and this one.
uint64_t ForkCount();

}  // namespace opreg

#endif  // OPREG_BASE_PROCESS_LOCK_H_
