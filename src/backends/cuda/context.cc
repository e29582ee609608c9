#include "backends/cuda/context.h"

#include <string>

#include "opreg/model.h"

namespace opreg::cuda {
namespace {

// Asking the runtime for them saves linking to libcuda, which only a machine with a driver has.
template <typename Function>
Function FindDriverFunction(const char* name) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  constexpr unsigned kSignaturesOfVersion = 12000;
  OPREG_CUDA_CALL(cudaGetDriverEntryPointByVersion, name, &function, kSignaturesOfVersion,
                  cudaEnableDefault, &found);
#else
  OPREG_CUDA_CALL(cudaGetDriverEntryPoint, name, &function, cudaEnableDefault, &found);
#endif
  Require(found == cudaDriverEntryPointSuccess, "the NVIDIA driver has no function ", name);
  return reinterpret_cast<Function>(function);
}

std::string CudaVersion(int number) { return Str(number / 1000, ".", number % 1000 / 10); }

struct VisibleDevices {
  int count = 0;
  std::string problem;  // Why there are none.
};

VisibleDevices QueryDevices() {
  int driver = 0;
  OPREG_CUDA_CALL(cudaDriverGetVersion, &driver);
  if (driver == 0) return {0, "no NVIDIA driver is installed"};
  RequireCuda();
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (Succeeded(status) && count > 0) return {count, {}};
  if (status == cudaErrorInsufficientDriver) {
    return {0, Str("the NVIDIA driver is too old: it supports CUDA ", CudaVersion(driver),
                   ", and opreg was built with CUDA ", CudaVersion(CUDART_VERSION))};
  }
  if (status != cudaErrorNoDevice) Check(status, "cudaGetDeviceCount");
  return {0, "there is no such device: the NVIDIA driver shows no GPU"};
}

int AttributeOf(int device, cudaDeviceAttr attribute) {
  int value = 0;
  OPREG_CUDA_CALL(cudaDeviceGetAttribute, &value, attribute, device);
  return value;
}

}  // namespace

int CountDevices() { return QueryDevices().count; }

Context::Context(int index) : index_(index) {
  const VisibleDevices devices = QueryDevices();
  Require(devices.count > 0, devices.problem);
  Require(index >= 0 && index < devices.count, "there is no such device: the NVIDIA driver shows ",
          devices.count, devices.count == 1 ? " GPU" : " GPUs", ", numbered from 0");
  major_ = AttributeOf(index, cudaDevAttrComputeCapabilityMajor);
  has_memory_pools_ = AttributeOf(index, cudaDevAttrMemoryPoolsSupported) != 0;
  push_ = FindDriverFunction<decltype(push_)>("cuCtxPushCurrent");
  pop_ = FindDriverFunction<decltype(pop_)>("cuCtxPopCurrent");

  CUdevice device = 0;
  Check(FindDriverFunction<decltype(&cuDeviceGet)>("cuDeviceGet")(&device, index), "cuDeviceGet");
  // Never released, as with the CUDA runtime itself: making it again would take a second.
  const auto retain =
      FindDriverFunction<decltype(&cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  Check(retain(&context_, device), "cuDevicePrimaryCtxRetain");
}

void Context::Use(FunctionRef<void()> work) const {
  struct Pop {
    ~Pop() {
      CUcontext popped = nullptr;
      pop(&popped);
    }
    decltype(pop_) pop;
  };
  RequireCuda();
  const CUresult pushed = push_(context_);  // It may report the fault of an earlier launch.
  if (const auto status = static_cast<cudaError_t>(pushed); IsSticky(status)) {
    throw DeviceFailed(Str("GPU ", index_, " has failed with ", cudaGetErrorName(status),
                           ", and can do no more work in this process"));
  }
  Check(pushed, "cuCtxPushCurrent");
  const Pop pop{pop_};
  const ScopedCaptureMode mode(cudaStreamCaptureModeRelaxed);
  work();
}

void Context::UseIfPossible(FunctionRef<void()> work) const noexcept {
  if (!MayCallCuda() || !Succeeded(static_cast<cudaError_t>(push_(context_)))) return;
  {
    const ScopedCaptureMode mode(cudaStreamCaptureModeRelaxed);
    work();
  }
  CUcontext popped = nullptr;
  pop_(&popped);
}

std::byte* Context::Allocate(int64_t bytes, cudaStream_t stream) const {
  void* memory = nullptr;
  const cudaError_t status =
      has_memory_pools_ ? cudaMallocAsync(&memory, bytes, stream) : cudaMalloc(&memory, bytes);
  if (!Succeeded(status) && status == cudaErrorMemoryAllocation) {
    throw DeviceOutOfMemory(
        Str("GPU ", index_, " is out of memory: it cannot provide ", bytes, " more bytes"));
  }
  Check(status, has_memory_pools_ ? "cudaMallocAsync" : "cudaMalloc");
  // Other streams may use the memory only once this one has got to it.
  const cudaError_t waited = cudaStreamSynchronize(stream);
  if (waited != cudaSuccess) Free(memory, stream);
  Check(waited, "cudaStreamSynchronize");
  return static_cast<std::byte*>(memory);
}

void Context::Free(void* memory, cudaStream_t stream) const noexcept {
  Succeeded(has_memory_pools_ ? cudaFreeAsync(memory, stream) : cudaFree(memory));
  Succeeded(cudaStreamSynchronize(stream));  // It is then that a pool gives memory back.
}

}  // namespace opreg::cuda
