#ifndef OPREG_BASE_PER_THREAD_H_
#define OPREG_BASE_PER_THREAD_H_

#include <pthread.h>

#include <memory>
#include <new>

#include "base/immortal.h"

namespace opreg {

// One T for each thread, made on first use and destroyed when the thread ends. A thread_local would
// be dead in the main thread's exit handlers, and in other libraries' thread-exit code; this works
// there too. Declare it constinit. Thread-safe.
template <typename T>
class PerThread {
 public:
  T& operator*() {
    const pthread_key_t key = key_->id;
    if (void* existing = pthread_getspecific(key)) return *static_cast<T*>(existing);
    auto made = std::make_unique<T>();
    if (pthread_setspecific(key, made.get()) != 0) throw std::bad_alloc();
    return *made.release();
  }
  T* operator->() { return &**this; }

 private:
  struct Key {
    Key() {
      if (pthread_key_create(&id, [](void* object) { delete static_cast<T*>(object); }) != 0) {
        throw std::bad_alloc();
      }
    }
    Key(const Key&) = delete;
    Key& operator=(const Key&) = delete;
    ~Key() { pthread_key_delete(id); }

    pthread_key_t id{};
  };

  Immortal<Key> key_;
};

}  // namespace opreg

#endif  // OPREG_BASE_PER_THREAD_H_
