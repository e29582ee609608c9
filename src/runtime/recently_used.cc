#include "runtime/recently_used.h"

#include <algorithm>

#include "base/process_lock.h"

namespace opreg {

void RecentlyUsed::Touch(std::shared_ptr<const void> object, int64_t bytes) {
  // Declared before the lock, so that what is dropped is destroyed after it is released.
  std::list<Entry> aside = {{std::move(object), bytes}};
  const ProcessLock lock(LockId::kCaches);
  const auto drop = [&](std::list<Entry>::iterator entry) {
    bytes_ -= entry->bytes;
    aside.splice(aside.end(), entries_, entry);
  };
  const auto known = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.object == aside.front().object;
  });
  if (known != entries_.end()) drop(known);
  if (bytes > most_bytes_) return;
  entries_.splice(entries_.begin(), aside, aside.begin());
  bytes_ += bytes;
  while (entries_.size() > most_objects_ || bytes_ > most_bytes_) drop(std::prev(entries_.end()));
}

int64_t RecentlyUsed::bytes() const {
  const ProcessLock lock(LockId::kCaches);
  return bytes_;
}

}  // namespace opreg
