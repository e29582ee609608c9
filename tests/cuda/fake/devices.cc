// The runtime's functions for devices and errors, and the driver's for contexts.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <utility>

#include "machine.h"

namespace fake_cuda {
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
#define FAKE_ERROR(name, meaning) \
  case name:                      \
    return {#name, meaning};
    FAKE_ERROR(cudaSuccess, "no error")
    FAKE_ERROR(cudaErrorInvalidValue, "invalid argument")
    FAKE_ERROR(cudaErrorMemoryAllocation, "out of memory")
    FAKE_ERROR(cudaErrorInitializationError, "initialization error")
    FAKE_ERROR(cudaErrorCudartUnloading, "driver shutting down")
    FAKE_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument")
    FAKE_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction")
    FAKE_ERROR(cudaErrorInsufficientDriver, "driver version is insufficient")
    FAKE_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected")
    FAKE_ERROR(cudaErrorInvalidDevice, "invalid device ordinal")
    FAKE_ERROR(cudaErrorDeviceUninitialized, "invalid device context")
    FAKE_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle")
    FAKE_ERROR(cudaErrorIllegalAddress, "illegal memory access")
    FAKE_ERROR(cudaErrorMisalignedAddress, "misaligned address")
    FAKE_ERROR(cudaErrorNotSupported, "operation not supported")
    FAKE_ERROR(cudaErrorNotReady, "not ready")
    FAKE_ERROR(cudaErrorIllegalState, "not in this state")
    FAKE_ERROR(cudaErrorStreamCaptureUnsupported, "not permitted during a capture")
    FAKE_ERROR(cudaErrorStreamCaptureInvalidated, "the capture has been invalidated")
    FAKE_ERROR(cudaErrorStreamCaptureWrongThread, "another thread began the capture")
    FAKE_ERROR(cudaErrorUnknown, "unknown error")
#undef FAKE_ERROR
    default:
      return {"unrecognized error code", "unrecognized error code"};
  }
}

}  // namespace
}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::Role;
using fake_cuda::Runtime;

const char* cudaGetErrorName(cudaError_t error) { return fake_cuda::TextOf(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return fake_cuda::TextOf(error).meaning; }

cudaError_t cudaPeekAtLastError() {
  const fake_cuda::Contexts& contexts = fake_cuda::ThreadContexts();
  const bool faulted = contexts.depth > 0 &&
                       fake_cuda::Lock()->devices[contexts.devices[contexts.depth - 1]].faulted;
  return faulted ? cudaErrorIllegalAddress : fake_cuda::ThreadLastError();
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  fake_cuda::ThreadLastError() = cudaSuccess;
  return error;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return Runtime(__func__, Role::kHostFinishes, [&](Call& call) {
    const fake_cuda::Driver driver = call->settings.driver;
    *driverVersion = driver == fake_cuda::Driver::kMissing  ? 0
                     : driver == fake_cuda::Driver::kTooOld ? 11040
                                                            : CUDART_VERSION;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned int cudaVersion, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    call.Require(cudaVersion <= CUDART_VERSION, "the version is newer than the driver");
    *funcPtr = fake_cuda::DriverFunction(symbol);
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
    fake_cuda::DeviceAt(call, device);
    const std::map<cudaDeviceAttr, int> values = {
        {cudaDevAttrComputeCapabilityMajor, 8},
        {cudaDevAttrComputeCapabilityMinor, 0},
        {cudaDevAttrMultiProcessorCount, 108},
        {cudaDevAttrMemoryPoolsSupported, call->settings.memory_pools}};
    call.Require(values.contains(attr), "the fake lacks this attribute");
    *value = values.at(attr);
  });
}

cudaError_t cudaGetDevice(int* device) {
  return Runtime(__func__, Role::kSelects, [&](Call&) {
    const fake_cuda::Contexts& contexts = fake_cuda::ThreadContexts();
    *device = contexts.depth == 0 ? 0 : contexts.devices[contexts.depth - 1];
  });
}

// Since CUDA 12 this makes the device's context at once.
cudaError_t cudaSetDevice(int device) {
  return Runtime(__func__, Role::kSelects, [&](Call& call) {
    fake_cuda::DeviceAt(call, device).usage.touched = true;
    fake_cuda::Contexts& contexts = fake_cuda::ThreadContexts();
    if (contexts.depth == 0) contexts.depth = 1;
    contexts.devices[contexts.depth - 1] = device;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Runtime(__func__, Role::kFinishes, [](Call& call) {
    call.ForbidInCaptureOn(call.device());
    call.AwaitDevice(call.device());
  });
}
