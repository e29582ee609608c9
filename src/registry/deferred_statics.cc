#include "registry/deferred_statics.h"

#include <list>
#include <map>

#include "base/immortal.h"
#include "base/process_lock.h"

namespace opreg::internal {
namespace {

// Guarded by LockId::kRegistryWriter.
constinit Immortal<std::map<const void*, std::list<Transaction>>> kept;

}  // namespace

void DeferredStatics::Keep(const void* plugin, Transaction transaction) {
  const ProcessLock lock(LockId::kRegistryWriter);
  (*kept)[plugin].push_back(std::move(transaction));
}

void DeferredStatics::Replay(const void* plugin, Transaction& transaction) {
  const ProcessLock lock(LockId::kRegistryWriter);
  for (const Transaction& source : (*kept)[plugin]) {
    for (const Change& change : source.changes_) {
      std::unique_ptr<Setting> shared;
      if (change.setting) {
        shared = std::make_unique<Setting>();
        shared->value = change.setting->value;
      }
      Subject(transaction, change.subject)
          .Add(change.kind, change.object, change.where, change.type, std::move(shared),
               change.setting ? change.setting->provenance.level : 0);
    }
  }
}

}  // namespace opreg::internal
