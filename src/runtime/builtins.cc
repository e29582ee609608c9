#include "opreg/builtins.h"

#include "backends/cpu/backend.h"
#include "compiler/passes.h"
#include "ops/operators.h"
#include "registry/startup.h"

namespace opreg {

Registry& RegisterBuiltins(Registry& registry) {
  registry.Once("opreg.builtins", [](Transaction& tx) {
    RegisterOperators(tx);
    cpu::RegisterBackend(tx);
    RegisterPasses(tx);
  });
  internal::FinishStartup(registry);
  return registry;
}

}  // namespace opreg
