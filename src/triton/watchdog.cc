#include "triton/watchdog.h"

#include <chrono>
#include <memory>

namespace opreg::triton {

Watchdog::Watchdog() : thread_([this](const std::stop_token& end) { Poll(end); }) {}

void Watchdog::Watch(FunctionRef<bool()> is_abandoned, FunctionRef<void(std::stop_token)> run) {
  Watched watched = {is_abandoned, {}};
  const auto unset = [](Watchdog* self) { self->Set(nullptr); };
  const std::unique_ptr<Watchdog, decltype(unset)> until_return(this, unset);
  Set(&watched);
  has_run_.notify_one();
  run(watched.source.get_token());
}

void Watchdog::Set(Watched* watched) {
  const std::lock_guard lock(mutex_);
  watched_ = watched;
}

void Watchdog::Poll(const std::stop_token& end) {
  constexpr std::chrono::milliseconds kInterval(10);
  std::unique_lock lock(mutex_);
  while (has_run_.wait(lock, end, [&] { return watched_ != nullptr; })) {
    // Not on the condition, which each of many short runs would signal.
    lock.unlock();
    std::this_thread::sleep_for(kInterval);
    lock.lock();
    if (watched_ != nullptr && watched_->is_abandoned()) watched_->source.request_stop();
  }
}

}  // namespace opreg::triton
