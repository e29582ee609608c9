#ifndef OPREG_RUNTIME_RECENTLY_USED_H_
#define OPREG_RUNTIME_RECENTLY_USED_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <vector>

namespace opreg {

// The memory that an object keeps alive: the size of each block, by its address.
using Footprint = std::map<const void*, int64_t>;

// Keeps the most recently used objects alive, up to a count and a total size, so that a SharedCache
// still finds them between two users. Thread-safe and fork-safe.
class RecentlyUsed {
 public:
  RecentlyUsed(size_t most_objects, int64_t most_bytes)
      : most_objects_(most_objects), most_bytes_(most_bytes) {}

  // Makes it the most recent, if it is kept. Returns whether it is.
  bool Touch(const void* object);

  // The same for any object, whose footprint may have changed. A block that objects share counts
  // once. One that is larger than the total is not kept, and displaces nothing.
  void Keep(std::shared_ptr<const void> object, const Footprint& footprint);

  int64_t bytes() const;

 private:
  struct Entry {
    std::shared_ptr<const void> object;
    std::vector<const void*> blocks;
  };
  struct Block {
    int64_t bytes;
    int64_t holders;
  };
  using Entries = std::list<Entry>;

  Entries::iterator Find(const void* object);
  void Drop(Entries::iterator entry, Entries& aside);

  const size_t most_objects_;
  const int64_t most_bytes_;

  // Guarded by LockId::kCaches.
  Entries entries_;  // The most recent first.
  std::map<const void*, Block> blocks_;
  int64_t bytes_ = 0;
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_RECENTLY_USED_H_
