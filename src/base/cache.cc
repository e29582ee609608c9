#include "base/cache.h"

#include <absl/cleanup/cleanup.h>

namespace opreg {

int64_t CacheBase::bytes() const {
  const ProcessLock lock(LockId::kCaches);
  return bytes_;
}

CacheBase::Object CacheBase::Find(Digest key) const {
  const ProcessLock lock(LockId::kCaches);
  const auto entry = entries_.find(key);
  return entry != entries_.end() ? entry->second.object.lock() : nullptr;
}

CacheBase::Object CacheBase::GetOrBuild(Digest key, FunctionRef<Object()> build) {
  Object object = FindOrClaim(key);
  if (!object) {
    const absl::Cleanup finish = [&] { Finish(key, object); };
    object = build();
  }
  if (limits_.objects > 0 && !Touch(object.get())) Keep(object);
  return object;
}

CacheBase::Object CacheBase::FindOrClaim(Digest key) {
  ProcessLock lock(LockId::kCaches);
  if (entries_.size() >= next_sweep_) {
    std::erase_if(entries_, [](const auto& keyed) {
      return !keyed.second.builder && keyed.second.object.expired();
    });
    next_sweep_ = 2 * entries_.size() + 16;
  }
  for (;; lock.Wait()) {
    Entry& entry = entries_[key];
    if (Object object = entry.object.lock()) return object;
    if (!entry.builder || entry.builder->lost_in_fork()) {
      entry.builder = ThreadMark::Current();
      return nullptr;
    }
  }
}

void CacheBase::Finish(Digest key, const Object& object) noexcept {
  ProcessLock lock(LockId::kCaches);
  entries_.find(key)->second = {object, std::nullopt};
  lock.NotifyAll();
}

bool CacheBase::Touch(const void* object) {
  const ProcessLock lock(LockId::kCaches);
  const auto kept = FindKept(object);
  if (kept == kept_.end()) return false;
  kept_.splice(kept_.begin(), kept_, kept);
  return true;
}

void CacheBase::Keep(Object object) {
  // All is allocated before the lock is taken, and what is dropped is destroyed after its release.
  const void* const address = object.get();
  KeptList aside = {{std::move(object), {}}};
  std::map<const void*, KeptList::iterator> place = {{address, aside.begin()}};
  std::map<const void*, Block> blocks;
  int64_t bytes = 0;
  for (const auto& [block, size] : measure_(address)) {
    aside.front().blocks.push_back(block);
    blocks.emplace(block, Block{size, 1});
    bytes += size;
  }

  const ProcessLock lock(LockId::kCaches);
  if (const auto known = FindKept(address); known != kept_.end()) Drop(known, aside);
  if (bytes > limits_.bytes) return;
  kept_.splice(kept_.begin(), aside, aside.begin());
  places_.merge(place);
  bytes_ += bytes;
  blocks_.merge(blocks);
  for (const auto& [block, shared] : blocks) {
    ++blocks_.find(block)->second.holders;
    bytes_ -= shared.bytes;
  }
  while (kept_.size() > limits_.objects || bytes_ > limits_.bytes) {
    Drop(std::prev(kept_.end()), aside);
  }
}

CacheBase::KeptList::iterator CacheBase::FindKept(const void* object) {
  const auto place = places_.find(object);
  return place != places_.end() ? place->second : kept_.end();
}

void CacheBase::Drop(KeptList::iterator kept, KeptList& aside) {
  for (const void* address : kept->blocks) {
    const auto block = blocks_.find(address);
    if (--block->second.holders > 0) continue;
    bytes_ -= block->second.bytes;
    blocks_.erase(block);
  }
  places_.erase(kept->object.get());
  aside.splice(aside.end(), kept_, kept);
}

}  // namespace opreg
