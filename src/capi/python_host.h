// A daemon thread can be in a forward pass while CPython shuts down. A ctypes callback that comes
// after that would crash inside the interpreter, so such a callback is not made.
#ifndef OPREG_CAPI_PYTHON_HOST_H_
#define OPREG_CAPI_PYTHON_HOST_H_

// Null unless the process has CPython. Neither needs the GIL.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int Py_IsInitialized();
[[gnu::weak, gnu::visibility("default")]] void* PyGILState_GetThisThreadState();
}

namespace opreg::capi {

inline bool PythonIsRunning() { return Py_IsInitialized != nullptr && Py_IsInitialized() != 0; }

inline bool IsThreadOfPython() {
  return PythonIsRunning() && PyGILState_GetThisThreadState != nullptr &&
         PyGILState_GetThisThreadState() != nullptr;
}

}  // namespace opreg::capi

#endif  // OPREG_CAPI_PYTHON_HOST_H_
