#include "base/threads.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "base/cpu_count.h"
#include "base/float_mode.h"
#include "base/immortal.h"
#include "base/process_lock.h"
#include "base/tbb_pool.h"
#include "opreg/kernel.h"

namespace opreg {
namespace {

// Scalar operations that take some 10 microseconds. Handing less to a worker gains nothing.
constexpr double kLeastCostPerThread = 30'000;

// Read once.
struct Defaults {
  int usable = std::min(UsableCpus(), kMaxThreads);
  int limit = ParseThreadCount(std::getenv("OPREG_NUM_THREADS"))
                  .value_or(ParseThreadCount(std::getenv("OMP_NUM_THREADS")).value_or(usable));
};
constinit Immortal<Defaults> defaults;

// These three are hints that order nothing.
constinit std::atomic<int> chosen_limit = 0;
alignas(64) constinit std::atomic<int> callers = 0;
alignas(64) constinit std::atomic<bool> exiting = false;

// The fork count of the process that first used the pool, plus one. It orders nothing.
constinit std::atomic<uint64_t> pool_owner = 0;

__attribute__((constructor(101))) void WatchForExitAndFork() {
  // TBB tears itself down in exit handlers that it registered earlier, and that so run later.
  std::atexit([] { exiting.store(true, std::memory_order_relaxed); });
  pthread_atfork(nullptr, nullptr, [] { callers.store(0, std::memory_order_relaxed); });
}

// A child has none of its parent's workers, and may have inherited TBB's locks held.
bool ClaimPool() {
  if (exiting.load(std::memory_order_relaxed)) return false;
  const uint64_t self = ForkCount() + 1;
  const uint64_t owner = pool_owner.load(std::memory_order_relaxed);
  if (owner == 0) pool_owner.store(self, std::memory_order_relaxed);
  return owner == 0 || owner == self;
}

// One parallel loop. Each thread starts on a share of its own, so that from one layer to the next
// it tends to find its input in its own cache, and then helps with the others. It takes half of
// what is left of a share at a time: few calls, yet a worker that joins late still gets work.
class Loop {
 public:
  using Body = FunctionRef<void(int64_t, int64_t, int)>;

  Loop(int64_t count, int threads, Body body)
      : count_(count),
        shares_(std::min(threads, kMostShares)),
        cuts_(std::min<int64_t>(count / shares_, kCutsPerThread * threads / shares_)),
        threads_per_share_((threads + shares_ - 1) / shares_),
        body_(body) {}

  // TBB orders all of this already. `handover_` repeats it where ThreadSanitizer can see it.
  void Run(int limit, int threads) {
    handover_.store(0, std::memory_order_release);
    const bool is_done = RunOnPool(limit, threads, RunThread, this);
    handover_.load(std::memory_order_acquire);  // Pairs with the end of RunThread.
    if (!is_done) TakeRanges(0);
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int kMostShares = 16;
  static constexpr int kCutsPerThread = 8;

  struct alignas(64) Share {
    std::atomic<int64_t> taken = 0;  // Of its cuts. It orders nothing.
  };

  static void RunThread(void* context, int thread) noexcept {
    Loop& loop = *static_cast<Loop*>(context);
    loop.handover_.load(std::memory_order_acquire);  // Pairs with the start of Run.
    loop.TakeRanges(thread);
    loop.handover_.fetch_add(1, std::memory_order_release);
  }

  void TakeRanges(int thread) noexcept {
    const ScopedFloatMode mode;  // An arena imposes the mode of the thread that made it.
    try {
      for (int i = 0; i < shares_; ++i) TakeFrom((thread + i) % shares_, thread);
    } catch (...) {
      if (!failed_.exchange(true, std::memory_order_relaxed)) error_ = std::current_exception();
    }
  }

  void TakeFrom(int share, int thread) {
    const auto start = [&](int64_t cut) {
      return count_ * (share * cuts_ + cut) / (shares_ * cuts_);
    };
    std::atomic<int64_t>& taken = progress_[share].taken;
    for (int64_t begin = taken.load(std::memory_order_relaxed); begin < cuts_;) {
      const int64_t end = begin + std::max<int64_t>((cuts_ - begin) / (2 * threads_per_share_), 1);
      if (!taken.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      body_(start(begin), start(end), thread);
      begin = end;
    }
  }

  const int64_t count_;
  const int shares_;
  const int64_t cuts_;  // In each share.
  const int threads_per_share_;
  const Body body_;
  std::array<Share, kMostShares> progress_;
  std::atomic<int> handover_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;  // Written by the thread that sets `failed_`.
};

}  // namespace

int ThreadLimit() {
  const int chosen = chosen_limit.load(std::memory_order_relaxed);
  return std::min(chosen > 0 ? chosen : defaults->limit, defaults->usable);
}

void SetThreadLimit(int threads) { chosen_limit.store(threads, std::memory_order_relaxed); }

ScopedCaller::ScopedCaller() { callers.fetch_add(1, std::memory_order_relaxed); }

ScopedCaller::~ScopedCaller() { callers.fetch_sub(1, std::memory_order_relaxed); }

void KernelCall::ParallelFor(int64_t count, int64_t cost,
                             FunctionRef<void(int64_t, int64_t)> body) const {
  opreg::ParallelFor(count, cost, lanes.count,
                     [&](int64_t begin, int64_t end, int /*thread*/) { body(begin, end); });
}

void KernelCall::ParallelFor(int64_t count, int64_t cost,
                             FunctionRef<void(int64_t, int64_t, std::byte*)> body) const {
  opreg::ParallelFor(count, cost, lanes.count, [&](int64_t begin, int64_t end, int thread) {
    body(begin, end, lanes.scratch + thread * lanes.scratch_bytes);
  });
}

void ParallelFor(int64_t count, int64_t cost, int max_threads,
                 FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const double worthwhile =
      static_cast<double>(count) * static_cast<double>(cost) / kLeastCostPerThread;
  int threads =
      static_cast<int>(std::min<double>(worthwhile, std::min<int64_t>(max_threads, count)));
  const int limit = threads > 1 ? ThreadLimit() : 1;
  if (limit > 1) {
    threads = std::min(threads, limit / std::max(1, callers.load(std::memory_order_relaxed)));
  }
  if (limit > 1 && threads > 1 && ClaimPool()) {
    Loop(count, threads, body).Run(limit, threads);
  } else {
    body(0, count, 0);
  }
}

}  // namespace opreg
