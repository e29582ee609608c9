#ifndef OPREG_BASE_IMMORTAL_H_
#define OPREG_BASE_IMMORTAL_H_

#include <atomic>
#include <memory>

namespace opreg {

// A global that is made on first use and never destroyed, so it works in static constructors and
// during exit. Unlike a function-local static it holds no lock while it is being made, which a
// forked child could inherit: racing threads each make one, and all but the first discard theirs.
// Declare it constinit. Thread-safe.
template <typename T>
class Immortal {
 public:
  T& operator*() {
    T* existing = object_.load(std::memory_order_acquire);  // Pairs with the exchange below.
    if (existing != nullptr) return *existing;
    auto made = std::make_unique<T>();
    const bool first =
        object_.compare_exchange_strong(existing, made.get(), std::memory_order_acq_rel);
    return first ? *made.release() : *existing;
  }
  T* operator->() { return &**this; }

 private:
  std::atomic<T*> object_ = nullptr;
};

}  // namespace opreg

#endif  // OPREG_BASE_IMMORTAL_H_
