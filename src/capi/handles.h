// A handle is not a pointer but a slot's number and generation, so one that was freed or made up is
// recognised. Each slot has a lock of its own: using a handle touches nothing that others share.
// Everything here is thread-safe.
#ifndef OPREG_CAPI_HANDLES_H_
#define OPREG_CAPI_HANDLES_H_

#include <memory>

#include "opreg/error.h"

namespace opreg::capi {

// What a handle can stand for. A subclass names its kind in `static constexpr const char* kNoun`.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  // Whether it is in order even if a fork catches another thread with its handle.
  virtual bool survives_fork() const { return false; }
};

void* MakeHandle(std::unique_ptr<Object> object);

// Waits until no other thread uses the handle, and holds it. Throws Error if the handle is not
// valid, or if this thread holds it already. It belongs to the thread that made it.
class HandleLock {
 public:
  HandleLock(void* handle, const char* noun);
  HandleLock(const HandleLock&) = delete;
  HandleLock& operator=(const HandleLock&) = delete;
  ~HandleLock();

  Object* object() const;

  // Ends the handle. Threads that wait for it get an error.
  std::unique_ptr<Object> Retire() noexcept;

 private:
  struct Slot* slot_;
};

template <typename T>
class Locked {
 public:
  explicit Locked(void* handle)
      : lock_(handle, T::kNoun), object_(dynamic_cast<T*>(lock_.object())) {
    Require(object_ != nullptr, "the handle is not that of ", T::kNoun);
  }

  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  std::unique_ptr<Object> Retire() noexcept { return lock_.Retire(); }

 private:
  HandleLock lock_;
  T* object_;
};

template <typename T>
void FreeHandle(void* handle) {
  if (handle == nullptr) return;
  const std::unique_ptr<Object> object = Locked<T>(handle).Retire();  // Dies after the unlock.
}

}  // namespace opreg::capi

#endif  // OPREG_CAPI_HANDLES_H_
