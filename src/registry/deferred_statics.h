#ifndef OPREG_REGISTRY_DEFERRED_STATICS_H_
#define OPREG_REGISTRY_DEFERRED_STATICS_H_

#include "opreg/transaction.h"

namespace opreg::internal {

// What the static initialisers of plug-ins registered, by the plug-in's handle. They run only once,
// on whichever thread opens it first, but any thread may be the one to commit, and a plug-in may be
// loaded again after a failure or into another registry. So this is kept for ever. Thread-safe.
class DeferredStatics {
 public:
  static void Keep(const void* plugin, Transaction transaction);

  // Adds the changes to `transaction`. Their values are shared, not copied.
  static void Replay(const void* plugin, Transaction& transaction);
};

}  // namespace opreg::internal

#endif  // OPREG_REGISTRY_DEFERRED_STATICS_H_
