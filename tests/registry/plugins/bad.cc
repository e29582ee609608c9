// One plug-in for each way to fail, chosen by a macro.
#include "opreg/plugin.h"
#include "opreg/register.h"

OPREG_REGISTER_OP(must_not_appear);

#if defined(FOREIGN)
// It has no entry point.
#elif defined(NEWER)
extern "C" OPREG_API const opreg::internal::PluginEntry OpregPlugin = {.interface_version = 999};
#elif defined(OTHER_LIBRARY)
extern "C" OPREG_API const opreg::internal::PluginEntry OpregPlugin = {.standard_library = 0};
#elif defined(UNRESOLVED)
extern "C" OPREG_API void NobodyDefinesThis();
OPREG_PLUGIN(tx) { NobodyDefinesThis(); }
#else
// Throws until the host has an operator called "ready".
OPREG_PLUGIN(tx) { opreg::Op::Get("ready"); }
#endif
