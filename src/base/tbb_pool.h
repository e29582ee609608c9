// The only door to oneTBB. Its source is compiled without ThreadSanitizer, which cannot see how
// libtbb synchronises; base/threads.cc adds the orderings that it can see.
#ifndef OPREG_BASE_TBB_POOL_H_
#define OPREG_BASE_TBB_POOL_H_

namespace opreg {

inline constexpr int kMaxThreads = 256;

// Calls task(context, i) for each i in [0, count) and returns when all are done. The caller works
// too, and does everything itself if the workers are busy, so tasks must not wait for each other.
// All calls with one `threads` (2 to kMaxThreads) share `threads` - 1 workers. Thread-safe.
//
// Returns false if no workers can be had. Some tasks may then not have been called.
[[nodiscard]] bool RunOnPool(int threads, int count, void (*task)(void*, int) noexcept,
                             void* context) noexcept;

}  // namespace opreg

#endif  // OPREG_BASE_TBB_POOL_H_
