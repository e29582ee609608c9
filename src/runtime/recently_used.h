#ifndef OPREG_RUNTIME_RECENTLY_USED_H_
#define OPREG_RUNTIME_RECENTLY_USED_H_

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

namespace opreg {

// Keeps the most recently used objects alive, up to a count and a total size, so that a SharedCache
// still finds them between two users. Thread-safe and fork-safe.
class RecentlyUsed {
 public:
  RecentlyUsed(size_t most_objects, int64_t most_bytes)
      : most_objects_(most_objects), most_bytes_(most_bytes) {}

  // An object that is larger than the total is not kept, and displaces nothing. Returns whether
  // the object is kept and was not before.
  bool Touch(std::shared_ptr<const void> object, int64_t bytes);

  std::vector<std::shared_ptr<const void>> List() const;  // The most recent first.

 private:
  struct Entry {
    std::shared_ptr<const void> object;
    int64_t bytes;
  };

  const size_t most_objects_;
  const int64_t most_bytes_;

  // Guarded by LockId::kCaches.
  std::list<Entry> entries_;  // The most recent first.
  int64_t bytes_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_RECENTLY_USED_H_
