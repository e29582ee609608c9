#include "base/c_boundary.h"

#include <cxxabi.h>

#include <string>

#include "base/per_thread.h"

namespace opreg {
namespace {

constexpr const char* kOutOfMemory = "out of memory";

constinit PerThread<std::string> message_store;
// Null means the store. Recording that memory ran out must not need any.
constinit thread_local const char* fixed_message = "";

void Record(const char* message) noexcept {
  try {
    *message_store = message;
    fixed_message = nullptr;
  } catch (const std::bad_alloc&) {
    fixed_message = kOutOfMemory;
  }
}

}  // namespace

int CallFromC(FunctionRef<void()> body) {
  const KeepErrno keep;
  try {
    body();
    return 0;
  } catch (const std::bad_alloc&) {
    fixed_message = kOutOfMemory;
  } catch (const std::exception& error) {
    Record(error.what());
  } catch (abi::__forced_unwind&) {
    throw;  // A callback ended the thread, as CPython's do during its shutdown.
  } catch (...) {
    fixed_message = "a callback or a plug-in threw something that is not a std::exception";
  }
  return -1;
}

const char* LastError() noexcept {
  if (fixed_message != nullptr) return fixed_message;
  const KeepErrno keep;
  try {
    return message_store->c_str();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

}  // namespace opreg
