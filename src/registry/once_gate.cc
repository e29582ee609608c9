#include "registry/once_gate.h"

#include <list>
#include <string>

#include "base/immortal.h"
#include "base/text.h"

namespace opreg::internal {
namespace {

// One thread that is inside a block, or waits to enter it. It lives on the heap because a forked
// child reuses the stacks of the threads that it has lost.
struct Visit {
  const OnceGate* gate;
  const void* registry;
  std::string name;
  ThreadMark thread;
  bool inside = false;
};

// Of all registries, since a cycle may run through several. Guarded by LockId::kOnceBlocks.
constinit Immortal<std::list<Visit>> visits;

const Visit* Occupant(const Visit& wanted) {
  for (const Visit& visit : *visits) {
    if (visit.inside && visit.registry == wanted.registry && visit.name == wanted.name) {
      return &visit;
    }
  }
  return nullptr;
}

const Visit* AwaitedBy(const ThreadMark& thread) {
  for (const Visit& visit : *visits) {
    if (!visit.inside && visit.thread == thread) return &visit;
  }
  return nullptr;
}

void Forget(const OnceGate* gate) {
  visits->remove_if([gate](const Visit& visit) { return visit.gate == gate; });
}

// Follows who waits for whom. Every thread checks before it waits, so a cycle that does not pass
// through the caller cannot exist, and the walk ends.
void RequireNoCycle(const Visit& mine) {
  std::string path = Quoted(mine.name);
  for (const Visit* occupant = Occupant(mine); occupant != nullptr;) {
    if (occupant->thread.is_current()) {
      Require(occupant != Occupant(mine), "once-only block ", path, " is entered from itself");
      Fail("once-only blocks wait for each other: ", Quoted(occupant->name), " needs ", path);
    }
    const Visit* awaited = AwaitedBy(occupant->thread);
    if (awaited == nullptr) return;
    path += Str(", which needs ", Quoted(awaited->name));
    occupant = Occupant(*awaited);
  }
}

}  // namespace

OnceGate::OnceGate(const void* registry, std::string_view name) {
  ProcessLock lock(LockId::kOnceBlocks);
  visits->remove_if([](const Visit& visit) { return visit.thread.lost_in_fork(); });
  Visit wanted{this, registry, std::string(name), ThreadMark::Current()};
  RequireNoCycle(wanted);
  Visit& mine = visits->emplace_back(std::move(wanted));
  try {
    while (Occupant(mine) != nullptr) lock.Wait();
  } catch (...) {  // The thread was cancelled. Its successor must not seem to be waiting.
    Forget(this);
    throw;
  }
  mine.inside = true;
}

OnceGate::~OnceGate() {
  ProcessLock lock(LockId::kOnceBlocks);
  Forget(this);
  lock.NotifyAll();
}

}  // namespace opreg::internal
