// What every function of a C API is wrapped in.
#ifndef OPREG_BASE_C_BOUNDARY_H_
#define OPREG_BASE_C_BOUNDARY_H_

#include <cerrno>

#include "opreg/error.h"
#include "opreg/function_ref.h"

namespace opreg {

struct KeepErrno {
  ~KeepErrno() { errno = saved; }
  const int saved = errno;
};

// Runs `body` and returns 0. If it throws, records the message for this thread and returns -1.
// errno stays as it was.
int CallFromC(FunctionRef<void()> body);

// This thread's latest message, or "". Valid until its next failure.
const char* LastError() noexcept;

template <typename T>
T* NotNull(T* pointer, const char* name) {
  Require(pointer != nullptr, "argument '", name, "' is NULL");
  return pointer;
}

template <typename Options>
void CheckStructSize(const Options& options) {
  Require(options.struct_size == sizeof options, "the options have a struct_size of ",
          options.struct_size, ", but this version of opreg knows only ", sizeof options);
}

}  // namespace opreg

#endif  // OPREG_BASE_C_BOUNDARY_H_
