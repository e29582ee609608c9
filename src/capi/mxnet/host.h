// Calls back into the program that hosts the library. If that is CPython, it may be shutting down
// (see capi/python_host.h), and any callback may then end its thread by unwinding. Everything here
// is thread-safe.
#ifndef OPREG_CAPI_MXNET_HOST_H_
#define OPREG_CAPI_MXNET_HOST_H_

#include <functional>
#include <memory>
#include <string_view>

#include "capi/python_host.h"
#include "opreg/function_ref.h"

namespace opreg::capi {

// Whoever supplied a callback. Make it in the call that does.
class Host {
 public:
  // Runs `callback` in the default floating-point mode. Throws Error, naming `what`, if that
  // returns 0 or Python has shut down.
  void Call(std::string_view what, FunctionRef<int()> callback) const;

  // An owner of something of the host's. A destructor must not unwind, so when the last copy is
  // gone, `release` only joins those that ReleaseHostObjects will call.
  std::shared_ptr<void> Own(std::function<void()> release) const;

 private:
  bool is_python_ = IsThreadOfPython();
};

// Call it where no lock is held and no destructor is running.
void ReleaseHostObjects();
bool HasDueHostObjects();

// Why the callback that this thread is in is about to fail.
void SetHostError(std::string_view message);

}  // namespace opreg::capi

#endif  // OPREG_CAPI_MXNET_HOST_H_
