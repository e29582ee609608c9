#ifndef OPREG_REGISTRY_ONCE_GATE_H_
#define OPREG_REGISTRY_ONCE_GATE_H_

#include <string_view>

#include "base/process_lock.h"

namespace opreg::internal {

// While it lives, no other thread is inside the once-only block of this name and registry.
// It belongs to the thread that made it.
class [[nodiscard]] OnceGate {
 public:
  // Waits for its turn. Throws Error where that would be for ever.
  OnceGate(const void* registry, std::string_view name);
  OnceGate(const OnceGate&) = delete;
  OnceGate& operator=(const OnceGate&) = delete;
  ~OnceGate();
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_ONCE_GATE_H_
