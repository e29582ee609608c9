// The last step of RegisterBuiltins: the plug-ins that the environment asks for.
#ifndef OPREG_REGISTRY_STARTUP_H_
#define OPREG_REGISTRY_STARTUP_H_

#include "opreg/registry.h"

namespace opreg::internal {

// If this is the global registry, loads the plug-ins in OPREG_PLUGINS, which is read once. While
// one of them cannot be loaded, every call tries again and throws Error: a host that went on
// without it could compute something else than was asked for. Thread-safe.
void FinishStartup(Registry& registry);

// Whether the global registry has been through that, so that RegisterBuiltins has nothing to do.
bool HasStarted();

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_STARTUP_H_
