// Takes the place of runtime/builtins.cc in opreg::registry, which has no operators of its own.
#include "opreg/builtins.h"
#include "registry/startup.h"

namespace opreg {

Registry& RegisterBuiltins(Registry& registry) {
  internal::FinishStartup(registry);
  return registry;
}

}  // namespace opreg
