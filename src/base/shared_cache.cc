#include "base/shared_cache.h"

namespace opreg {

SharedCache::Object SharedCache::GetOrBuildAny(Digest key, FunctionRef<Object()> build) {
  Object object = FindOrClaim(key);
  if (object) return object;
  try {
    object = build();
  } catch (...) {
    Finish(key, nullptr);
    throw;
  }
  Finish(key, object);
  return object;
}

SharedCache::Object SharedCache::FindOrClaim(Digest key) {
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

void SharedCache::Finish(Digest key, const Object& object) noexcept {
  ProcessLock lock(LockId::kCaches);
  entries_.find(key)->second = {object, std::nullopt};
  lock.NotifyAll();
}

}  // namespace opreg
