#include "runtime/recently_used.h"

#include <algorithm>

#include "base/process_lock.h"

namespace opreg {

bool RecentlyUsed::Touch(const void* object) {
  const ProcessLock lock(LockId::kCaches);
  const auto entry = Find(object);
  if (entry == entries_.end()) return false;
  entries_.splice(entries_.begin(), entries_, entry);
  return true;
}

void RecentlyUsed::Keep(std::shared_ptr<const void> object, const Footprint& footprint) {
  // All is allocated before the lock is taken, and what is dropped is destroyed after its release.
  Entries aside = {{std::move(object), {}}};
  Entry& entry = aside.front();
  std::map<const void*, Block> blocks;
  int64_t bytes = 0;
  entry.blocks.reserve(footprint.size());
  for (const auto& [address, size] : footprint) {
    entry.blocks.push_back(address);
    blocks.emplace_hint(blocks.end(), address, Block{size, 1});
    bytes += size;
  }

  const ProcessLock lock(LockId::kCaches);
  if (const auto known = Find(entry.object.get()); known != entries_.end()) Drop(known, aside);
  if (bytes > most_bytes_) return;
  entries_.splice(entries_.begin(), aside, aside.begin());
  bytes_ += bytes;
  blocks_.merge(blocks);
  for (const auto& [address, shared] : blocks) {
    ++blocks_.find(address)->second.holders;
    bytes_ -= shared.bytes;
  }
  while (entries_.size() > most_objects_ || bytes_ > most_bytes_) {
    Drop(std::prev(entries_.end()), aside);
  }
}

int64_t RecentlyUsed::bytes() const {
  const ProcessLock lock(LockId::kCaches);
  return bytes_;
}

RecentlyUsed::Entries::iterator RecentlyUsed::Find(const void* object) {
  return std::find_if(entries_.begin(), entries_.end(),
                      [&](const Entry& entry) { return entry.object.get() == object; });
}

void RecentlyUsed::Drop(Entries::iterator entry, Entries& aside) {
  for (const void* address : entry->blocks) {
    const auto block = blocks_.find(address);
    if (--block->second.holders > 0) continue;
    bytes_ -= block->second.bytes;
    blocks_.erase(block);
  }
  aside.splice(aside.end(), entries_, entry);
}

}  // namespace opreg
