#include "stream.h"

#include <algorithm>
#include <cfenv>
#include <thread>
#include <utility>

namespace fake_cuda {

void Stream::Push(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  if (!std::exchange(started_, true)) std::thread(&Stream::Serve, this).detach();
  if (queue_.size() == 1) wake_.notify_one();
}

void Stream::Wait(uint64_t count) {
  std::unique_lock lock(mutex_);
  wanted_ = std::max(wanted_, count);
  wake_.notify_one();
  progress_.wait(lock, [&] { return done_ >= count; });
}

void Stream::Hold(bool held) {
  const std::lock_guard lock(mutex_);
  held_ = held;
  wake_.notify_one();
}

void Stream::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  wake_.notify_one();
}

std::chrono::microseconds Stream::NextDelay(bool was_idle) {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  const uint64_t draw = random_ >> 33;
  return std::chrono::microseconds(was_idle || draw % 8 == 0 ? draw / 8 % 2000 : 0);
}

void Stream::Serve() {
  std::fesetenv(FE_DFL_ENV);  // A GPU does not inherit the floating-point mode of a host thread.
  std::unique_lock lock(mutex_);
  const auto is_wanted = [&] { return wanted_ > done_; };
  for (bool was_idle = true;; was_idle = queue_.empty()) {
    wake_.wait(lock, [&] { return !queue_.empty() || closed_; });
    if (queue_.empty()) return;
    // A delay only serves to catch out a caller that does not wait, so waiting ends it.
    if (const auto delay = NextDelay(was_idle); delay.count() > 0) {
      wake_.wait_for(lock, delay, is_wanted);
    }
    wake_.wait(lock, [&] { return !held_ || is_wanted(); });

    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
    work = nullptr;
    lock.lock();
    if (++done_ <= wanted_) progress_.notify_all();
  }
}

}  // namespace fake_cuda
