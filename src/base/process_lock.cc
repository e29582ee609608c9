#include "base/process_lock.h"

#include <atomic>

namespace opreg {

// Plain pthread objects, because std::condition_variable has a constructor and a destructor.
struct Monitor {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
};

namespace {

constinit Monitor monitors[static_cast<int>(LockId::kCount)];

// Written only in a new child, while it has one thread.
constinit std::atomic<uint64_t> fork_count = 0;
constinit pthread_t survivor{};         // The thread that called the latest fork,
constinit uint64_t survivor_since = 0;  // and the fork count when it was first known to exist.

void BeforeFork() {
  for (Monitor& monitor : monitors) pthread_mutex_lock(&monitor.mutex);
}

void AfterForkInParent() {
  for (Monitor& monitor : monitors) pthread_mutex_unlock(&monitor.mutex);
}

void AfterForkInChild() {
  const uint64_t before = fork_count.fetch_add(1, std::memory_order_relaxed);
  if (before == 0 || pthread_equal(survivor, pthread_self()) == 0) survivor_since = before;
  survivor = pthread_self();
  for (Monitor& monitor : monitors) {
    monitor.changed = Monitor().changed;  // Forgets waiters that did not come along.
    pthread_mutex_unlock(&monitor.mutex);
  }
}

// The priority puts it before the host's static constructors, also in a static link.
__attribute__((constructor(101))) void InstallForkHandlers() {
  pthread_atfork(BeforeFork, AfterForkInParent, AfterForkInChild);
}

}  // namespace

ProcessLock::ProcessLock(LockId id) : monitor_(&monitors[static_cast<int>(id)]) {
  pthread_mutex_lock(&monitor_->mutex);
}

ProcessLock::~ProcessLock() { pthread_mutex_unlock(&monitor_->mutex); }

void ProcessLock::Wait() { pthread_cond_wait(&monitor_->changed, &monitor_->mutex); }

void ProcessLock::NotifyAll() { pthread_cond_broadcast(&monitor_->changed); }

ThreadMark ThreadMark::Current() {
  ThreadMark mark;
  mark.thread_ = pthread_self();
  mark.forks_ = ForkCount();
  return mark;
}

bool ThreadMark::is_current() const {
  return pthread_equal(thread_, pthread_self()) != 0 && !lost_in_fork();
}

bool ThreadMark::lost_in_fork() const {
  if (forks_ == ForkCount()) return false;
  return pthread_equal(thread_, survivor) == 0 || forks_ < survivor_since;
}

uint64_t ForkCount() { return fork_count.load(std::memory_order_relaxed); }

}  // namespace opreg
