#ifndef OPREG_TRITON_WATCHDOG_H_
#define OPREG_TRITON_WATCHDOG_H_

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

#include "opreg/function_ref.h"

namespace opreg::triton {

// Ends a run that nobody waits for any more. Triton does not announce a cancellation, so a thread
// asks for it every few milliseconds, and sleeps between runs. Thread-compatible.
class Watchdog {
 public:
  Watchdog();

  // Calls `run`, and stops its token once `is_abandoned`, which runs on the other thread, holds.
  void Watch(FunctionRef<bool()> is_abandoned, FunctionRef<void(std::stop_token)> run);

 private:
  struct Watched {
    FunctionRef<bool()> is_abandoned;
    std::stop_source source;
  };

  void Set(Watched* watched);
  void Poll(const std::stop_token& end);

  std::mutex mutex_;
  std::condition_variable_any has_run_;
  Watched* watched_ = nullptr;  // Guarded by `mutex_`.
  std::jthread thread_;         // Last, since it uses the others.
};

}  // namespace opreg::triton

#endif  // OPREG_TRITON_WATCHDOG_H_
