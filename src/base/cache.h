#ifndef OPREG_BASE_CACHE_H_
#define OPREG_BASE_CACHE_H_

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/process_lock.h"
#include "opreg/buffer.h"
#include "opreg/function_ref.h"

namespace opreg {

// The memory that an object keeps alive: the size of each block, by its address.
using Footprint = std::map<const void*, int64_t>;

// How much a cache keeps alive. A block that several objects share counts once.
struct CacheLimits {
  size_t objects = 0;
  int64_t bytes = 0;
};

// The code that every Cache<T> shares.
class CacheBase {
 public:
  int64_t bytes() const;  // That it keeps alive.

 protected:
  using Object = std::shared_ptr<const void>;

  CacheBase() = default;
  CacheBase(CacheLimits limits, std::function<Footprint(const void*)> measure)
      : limits_(limits), measure_(std::move(measure)) {}

  Object Find(Digest key) const;
  Object GetOrBuild(Digest key, FunctionRef<Object()> build);
  void Keep(Object object);

 private:
  struct Entry {
    std::weak_ptr<const void> object;
    std::optional<ThreadMark> builder;
  };
  struct Kept {
    Object object;
    std::vector<const void*> blocks;
  };
  struct Block {
    int64_t bytes;
    int64_t holders;
  };
  using KeptList = std::list<Kept>;

  Object FindOrClaim(Digest key);
  void Finish(Digest key, const Object& object) noexcept;
  bool Touch(const void* object);
  KeptList::iterator FindKept(const void* object);
  void Drop(KeptList::iterator kept, KeptList& aside);

  const CacheLimits limits_ = {};
  const std::function<Footprint(const void*)> measure_ = nullptr;

  // Guarded by LockId::kCaches.
  std::map<Digest, Entry> entries_;
  size_t next_sweep_ = 0;                             // The size at which dead entries are dropped.
  KeptList kept_;                                     // The most recent first.
  std::map<const void*, KeptList::iterator> places_;  // Of each object in that list.
  std::map<const void*, Block> blocks_;
  int64_t bytes_ = 0;
};

// Finds immutable objects again for as long as anyone uses them, and keeps the most recently used
// ones alive in between, within its limits. Thread-safe and fork-safe.
template <typename T>
class Cache : public CacheBase {
 public:
  using Pointer = std::shared_ptr<const T>;

  Cache() = default;              // Keeps nothing alive.
  explicit Cache(size_t objects)  // Keeps so many alive, whatever their size.
      : CacheBase({objects}, [](const void* /*object*/) { return Footprint(); }) {}
  Cache(CacheLimits limits, std::function<Footprint(const T&)> measure)
      : CacheBase(limits, [measure = std::move(measure)](const void* object) {
          return measure(*static_cast<const T*>(object));
        }) {}

  // Null if nobody holds it, or it is still being built.
  Pointer Find(Digest key) const { return std::static_pointer_cast<const T>(CacheBase::Find(key)); }

  // Threads that ask for one key at once build it once; other keys do not wait. If `build` throws,
  // the next thread in line tries for itself.
  Pointer GetOrBuild(Digest key, FunctionRef<Pointer()> build) {
    return std::static_pointer_cast<const T>(CacheBase::GetOrBuild(key, [&] { return build(); }));
  }

  // For an object whose footprint has changed. One that exceeds the limit alone is let go.
  void Remeasure(Pointer object) { Keep(std::move(object)); }
};

}  // namespace opreg

#endif  // OPREG_BASE_CACHE_H_
