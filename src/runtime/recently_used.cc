#include "runtime/recently_used.h"

#include <algorithm>

#include "base/process_lock.h"

namespace opreg {

bool RecentlyUsed::Touch(std::shared_ptr<const void> object, int64_t bytes) {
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
  const bool is_new = known == entries_.end();
  if (!is_new) drop(known);
  if (bytes > most_bytes_) return false;
  entries_.splice(entries_.begin(), aside, aside.begin());
  bytes_ += bytes;
  while (entries_.size() > most_objects_ || bytes_ > most_bytes_) drop(std::prev(entries_.end()));
  return is_new;
}

std::vector<std::shared_ptr<const void>> RecentlyUsed::List() const {
  std::vector<std::shared_ptr<const void>> objects;
  objects.reserve(most_objects_);
  const ProcessLock lock(LockId::kCaches);
  for (const Entry& entry : entries_) objects.push_back(entry.object);
  return objects;
}

}  // namespace opreg
