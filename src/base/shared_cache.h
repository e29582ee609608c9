#ifndef OPREG_BASE_SHARED_CACHE_H_
#define OPREG_BASE_SHARED_CACHE_H_

#include <map>
#include <memory>
#include <optional>

#include "base/process_lock.h"
#include "opreg/buffer.h"
#include "opreg/function_ref.h"

namespace opreg {

// Finds immutable objects again for as long as anyone uses them. It keeps none alive itself, so
// its size is bounded by what its users hold. Thread-safe and fork-safe.
class SharedCache {
 public:
  // Threads that ask for one key at once build it once; other keys do not wait. If `build` throws,
  // the next thread in line tries for itself. All objects of one key must have one type.
  template <typename T>
  std::shared_ptr<const T> GetOrBuild(Digest key, FunctionRef<std::shared_ptr<const T>()> build) {
    return std::static_pointer_cast<const T>(GetOrBuildAny(key, [&] { return build(); }));
  }

 private:
  using Object = std::shared_ptr<const void>;
  struct Entry {
    std::weak_ptr<const void> object;
    std::optional<ThreadMark> builder;
  };

  Object GetOrBuildAny(Digest key, FunctionRef<Object()> build);
  Object FindOrClaim(Digest key);
  void Finish(Digest key, const Object& object) noexcept;

  // Guarded by LockId::kCaches.
  std::map<Digest, Entry> entries_;
  size_t next_sweep_ = 0;  // The size at which dead entries are dropped.
};

}  // namespace opreg

#endif  // OPREG_BASE_SHARED_CACHE_H_
