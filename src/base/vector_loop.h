#ifndef OPREG_BASE_VECTOR_LOOP_H_
#define OPREG_BASE_VECTOR_LOOP_H_

#include <cstdint>

namespace opreg {

// y[i] = value(i) for each i below `count`, where value(i) reads no other element of `y`. At -O2,
// g++ vectorises only a loop that needs no test for overlaps and leaves no remainder, like the
// inner one.
template <typename T, typename F>
[[gnu::always_inline]] inline void SetEach(T* y, int64_t count, F value) {
  constexpr int64_t kBlock = sizeof(T) < 4 ? 16 : 4;
  int64_t first = 0;
  for (; first + kBlock <= count; first += kBlock) {
#if !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
    for (int64_t i = 0; i < kBlock; ++i) y[first + i] = value(first + i);
  }
  for (; first < count; ++first) y[first] = value(first);
}

}  // namespace opreg

#endif  // OPREG_BASE_VECTOR_LOOP_H_
