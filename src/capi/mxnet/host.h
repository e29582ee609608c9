// Calls back into the program that hosts the library. If that is CPython, a daemon thread can be in
// a forward pass while it shuts down. A callback may then end its thread by unwinding, and a later
// one would crash inside the interpreter, so it is not made. Everything here is thread-safe.
#ifndef OPREG_CAPI_MXNET_HOST_H_
#define OPREG_CAPI_MXNET_HOST_H_

#include <functional>
#include <memory>
#include <string_view>

#include "opreg/function_ref.h"

namespace opreg::capi {

// Whoever supplied a callback. Make it in the call that does.
class Host {
 public:
  Host();

  // Throws Error, naming the callback as `what`, if it is in Python and that has shut down.
  void RequireRunning(std::string_view what) const;

  // The same, and then runs `callback` in the default floating-point mode. Throws Error if that
  // returns 0.
  void Call(std::string_view what, FunctionRef<int()> callback) const;

  // An owner of something of the host's. A destructor must not unwind, so when the last copy is
  // gone, `release` only joins those that ReleaseHostObjects will call.
  std::shared_ptr<void> Own(std::function<void()> release) const;

 private:
  bool is_python_;
};

// Call it where no lock is held and no destructor is running.
void ReleaseHostObjects();
bool HasDueHostObjects();

// Why the callback that this thread is in is about to fail.
void SetHostError(std::string_view message);

}  // namespace opreg::capi

#endif  // OPREG_CAPI_MXNET_HOST_H_
