#ifndef OPREG_BASE_FLOAT_MODE_H_
#define OPREG_BASE_FLOAT_MODE_H_

#include <cstdint>

namespace opreg {

// Puts this thread in the one floating-point mode in which opreg computes: round to nearest, no
// traps, and subnormals flushed to zero, since they are many times slower. The destructor restores
// the thread's own mode and exception flags. It belongs to the thread that made it.
class [[nodiscard]] ScopedFloatMode {
 public:
  ScopedFloatMode();
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode();

 private:
  uint64_t saved_;
};

}  // namespace opreg

#endif  // OPREG_BASE_FLOAT_MODE_H_
