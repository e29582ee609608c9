// The runtime's functions for devices and errors, and the driver's for contexts.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <utility>

#include "machine.h"

namespace standin {
namespace {

// Asking for a device that is not there is a fair way to find out, so it is no violation.
Device& DeviceAt(Call& call, int index) {
  if (index < 0 || index >= call->settings.device_count) Call::Fail(cudaErrorInvalidDevice);
  return call->devices[index];
}

CUcontext ContextOf(Call& call, int device) {
  return reinterpret_cast<CUcontext>(&call->devices[device]);
}

// The driver numbers its errors as the runtime does, and keeps no last error.
CUresult DriverCall(const char* function, Role role, const std::function<void(Call&)>& body) {
  return static_cast<CUresult>(Call(function, role).Run(body));
}

CUresult DeviceGet(CUdevice* device, int ordinal) {
  return DriverCall("cuDeviceGet", Role::kSelects, [&](Call& call) {
    DeviceAt(call, ordinal);
    *device = ordinal;
  });
}

CUresult PrimaryContextRetain(CUcontext* context, CUdevice device) {
  return DriverCall("cuDevicePrimaryCtxRetain", Role::kAllocates, [&](Call& call) {
    DeviceAt(call, device).usage.touched = true;
    *context = ContextOf(call, device);
  });
}

CUresult ContextPush(CUcontext context) {
  return DriverCall("cuCtxPushCurrent", Role::kSelects, [&](Call& call) {
    int device = 0;
    while (device < kDevices && ContextOf(call, device) != context) ++device;
    call.Require(device < kDevices, "there is no such context", cudaErrorDeviceUninitialized);
    Contexts& contexts = ThreadContexts();
    call.Require(contexts.depth < contexts.devices.size(), "contexts are pushed and never popped");
    contexts.devices[contexts.depth++] = device;
    call->devices[device].usage.touched = true;
  });
}

CUresult ContextPop(CUcontext* context) {
  return DriverCall("cuCtxPopCurrent", Role::kSelects, [&](Call& call) {
    Contexts& contexts = ThreadContexts();
    call.Require(contexts.depth > 0, "no context is current", cudaErrorDeviceUninitialized);
    const int device = contexts.devices[--contexts.depth];
    if (context != nullptr) *context = ContextOf(call, device);
  });
}

CUresult ContextGet(CUcontext* context) {
  return DriverCall("cuCtxGetCurrent", Role::kSelects, [&](Call& call) {
    const Contexts& contexts = ThreadContexts();
    *context =
        contexts.depth == 0 ? nullptr : ContextOf(call, contexts.devices[contexts.depth - 1]);
  });
}

void* DriverFunction(std::string_view name) {
  if (name == "cuDeviceGet") return reinterpret_cast<void*>(DeviceGet);
  if (name == "cuDevicePrimaryCtxRetain") return reinterpret_cast<void*>(PrimaryContextRetain);
  if (name == "cuCtxPushCurrent") return reinterpret_cast<void*>(ContextPush);
  if (name == "cuCtxPopCurrent") return reinterpret_cast<void*>(ContextPop);
  if (name == "cuCtxGetCurrent") return reinterpret_cast<void*>(ContextGet);
  return nullptr;
}

struct ErrorText {
  const char* name;
  const char* meaning;
};

ErrorText TextOf(cudaError_t error) {
  switch (error) {
#define STANDIN_ERROR(name, meaning) \
  case name:                         \
    return {#name, meaning};
    STANDIN_ERROR(cudaSuccess, "no error")
    STANDIN_ERROR(cudaErrorInvalidValue, "invalid argument")
    STANDIN_ERROR(cudaErrorMemoryAllocation, "out of memory")
    STANDIN_ERROR(cudaErrorInitializationError, "initialization error")
    STANDIN_ERROR(cudaErrorCudartUnloading, "driver shutting down")
    STANDIN_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument")
    STANDIN_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction")
    STANDIN_ERROR(cudaErrorInsufficientDriver, "driver version is insufficient")
    STANDIN_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected")
    STANDIN_ERROR(cudaErrorInvalidDevice, "invalid device ordinal")
    STANDIN_ERROR(cudaErrorDeviceUninitialized, "invalid device context")
    STANDIN_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle")
    STANDIN_ERROR(cudaErrorIllegalAddress, "illegal memory access")
    STANDIN_ERROR(cudaErrorMisalignedAddress, "misaligned address")
    STANDIN_ERROR(cudaErrorNotSupported, "operation not supported")
    STANDIN_ERROR(cudaErrorUnknown, "unknown error")
#undef STANDIN_ERROR
    default:
      return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace
}  // namespace standin

using standin::Call;
using standin::Role;
using standin::Runtime;

const char* cudaGetErrorName(cudaError_t error) { return standin::TextOf(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return standin::TextOf(error).meaning; }

cudaError_t cudaPeekAtLastError() {
  const standin::Contexts& contexts = standin::ThreadContexts();
  const bool faulted =
      contexts.depth > 0 && standin::Lock()->devices[contexts.devices[contexts.depth - 1]].faulted;
  return faulted ? cudaErrorIllegalAddress : standin::ThreadLastError();
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  standin::ThreadLastError() = cudaSuccess;
  return error;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return Runtime(__func__, Role::kHostFinishes, [&](Call& call) {
    const standin::Driver driver = call->settings.driver;
    *driverVersion = driver == standin::Driver::kMissing  ? 0
                     : driver == standin::Driver::kTooOld ? 11040
                                                          : CUDART_VERSION;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned int cudaVersion, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    call.Require(cudaVersion <= CUDART_VERSION, "the version is newer than the driver");
    *funcPtr = standin::DriverFunction(symbol);
    if (driverStatus == nullptr) return;
    *driverStatus = *funcPtr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) { *count = call->settings.device_count; });
}

// The figures are an A100's.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    standin::DeviceAt(call, device);
    const std::map<cudaDeviceAttr, int> values = {
        {cudaDevAttrComputeCapabilityMajor, 8},
        {cudaDevAttrComputeCapabilityMinor, 0},
        {cudaDevAttrMultiProcessorCount, 108},
        {cudaDevAttrMemoryPoolsSupported, call->settings.memory_pools}};
    call.Require(values.contains(attr), "the stand-in lacks this attribute");
    *value = values.at(attr);
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Runtime(__func__, Role::kSelects, [&](Call&) {
    const standin::Contexts& contexts = standin::ThreadContexts();
    *device = contexts.depth == 0 ? 0 : contexts.devices[contexts.depth - 1];
  });
}

// Since CUDA 12 this makes the device's context at once.
cudaError_t cudaSetDevice(int device) {
  return Runtime(__func__, Role::kSelects, [&](Call& call) {
    standin::DeviceAt(call, device).usage.touched = true;
    standin::Contexts& contexts = standin::ThreadContexts();
    if (contexts.depth == 0) contexts.depth = 1;
    contexts.devices[contexts.depth - 1] = device;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Runtime(__func__, Role::kFinishes, [](Call& call) { call.AwaitDevice(call.device()); });
}
