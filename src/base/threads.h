// How work is spread over threads. Everything here is thread-safe.
#ifndef OPREG_BASE_THREADS_H_
#define OPREG_BASE_THREADS_H_

#include <cstdint>

#include "opreg/function_ref.h"

namespace opreg {

// The most threads that one request uses, the caller included. It is what the process may use,
// capped by SetThreadLimit, else OPREG_NUM_THREADS, else OMP_NUM_THREADS.
int ThreadLimit();

// For the whole process. Zero or less restores the default.
void SetThreadLimit(int threads);

// Counts this thread as a caller while it lives. Callers divide the threads among themselves, so
// when they alone fill the cores, each stays on its own thread.
class [[nodiscard]] ScopedCaller {
 public:
  ScopedCaller();
  ScopedCaller(const ScopedCaller&) = delete;
  ScopedCaller& operator=(const ScopedCaller&) = delete;
  ~ScopedCaller();
};

// Calls body(begin, end, thread) for ranges that cover [0, count). Ranges that run at the same time
// have different threads, all below `max_threads`. See KernelCall::ParallelFor for `cost`.
void ParallelFor(int64_t count, int64_t cost, int max_threads,
                 FunctionRef<void(int64_t, int64_t, int)> body);

}  // namespace opreg

#endif  // OPREG_BASE_THREADS_H_
