// The global registry starts empty. This fills it.
#ifndef OPREG_BUILTINS_H_
#define OPREG_BUILTINS_H_

#include "opreg/registry.h"

namespace opreg {

// Registers opreg's own operators, kernels and passes, in one commit, unless that has been done.
// Any thread may call it at any time; all return after the commit. The runtime and the C API call
// it for you, so only code that goes straight to the registry has to.
//
// The global registry then also gets the plug-ins in OPREG_PLUGINS (see opreg/plugin.h), and this
// throws Error for as long as one of them fails. In opreg::registry that is all it does.
OPREG_API Registry& RegisterBuiltins(Registry& registry = Registry::Global());

}  // namespace opreg

#endif  // OPREG_BUILTINS_H_
