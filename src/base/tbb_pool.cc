#include "base/tbb_pool.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <optional>

#include "base/cpu_count.h"
#include "base/immortal.h"

namespace opreg {
namespace {

// An arena's size is fixed, so there is one for each limit that has been used. None is ever freed:
// threads may still be inside while the process exits.
constinit std::atomic<tbb::task_arena*> arenas[kMaxThreads + 1] = {};

// TBB has one thread for each CPU, unless a control asks for more. A host's lower control wins.
struct Capacity {
  Capacity() {
    const int forced = std::min(ForcedCpus().value_or(0), kMaxThreads);
    if (forced <= threads) return;
    threads = forced;
    control.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }

  int threads = tbb::info::default_concurrency();
  std::optional<tbb::global_control> control;
};
constinit Immortal<Capacity> capacity;

// Null if TBB allows no worker.
tbb::task_arena* ArenaFor(int threads) {
  // These loads pair with the exchange below.
  if (tbb::task_arena* existing = arenas[threads].load(std::memory_order_acquire)) return existing;
  // TBB prints a warning when it is asked for more workers than it has, or than the host allows it.
  threads = std::min(threads, capacity->threads);
  threads = static_cast<int>(std::min<size_t>(
      threads, tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism)));
  if (threads < 2) return nullptr;
  tbb::task_arena* existing = arenas[threads].load(std::memory_order_acquire);
  if (existing != nullptr) return existing;
  // Callers have slots of their own, so that they need not queue behind workers.
  auto made = std::make_unique<tbb::task_arena>(2 * threads - 1, threads);
  made->initialize();
  const bool first =
      arenas[threads].compare_exchange_strong(existing, made.get(), std::memory_order_acq_rel);
  return first ? made.release() : existing;
}

}  // namespace

bool RunOnPool(int threads, int count, void (*task)(void*, int) noexcept, void* context) noexcept {
  try {
    tbb::task_arena* arena = ArenaFor(threads);
    if (arena == nullptr) return false;
    arena->execute([&] {
      // Isolation keeps a waiting caller from taking on another caller's work, and a context of our
      // own keeps a cancellation in the host's TBB code from dropping ours.
      tbb::this_task_arena::isolate([&] {
        tbb::task_group_context own(tbb::task_group_context::isolated);
        tbb::parallel_for(
            0, count, [&](int index) { task(context, index); }, tbb::simple_partitioner(), own);
      });
    });
    return true;
  } catch (const std::exception&) {
    return false;  // Out of memory, or of threads.
  }
}

}  // namespace opreg
