#include "backends/cuda/calls.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "opreg/model.h"

namespace opreg::cuda {
namespace {

// None of these publishes other data, so all accesses are relaxed.
constinit std::atomic<pid_t> claimed_by = 0;
constinit std::atomic<bool> is_exiting = false;
constinit std::atomic<int64_t> exit_watches = 0;

constexpr const char* kForked =
    "a GPU cannot be used in a process that was forked after its parent had used CUDA; fork before "
    "the first GPU call, or start the process with exec";

void NoteExit() { is_exiting.store(true, std::memory_order_relaxed); }

[[noreturn]] void FailCall(const char* function, const std::string& why, bool lacks_memory) {
  if (lacks_memory) throw DeviceOutOfMemory(Str(function, " failed: ", why));
  Fail(function, " failed: ", why);
}

}  // namespace

bool Succeeded(cudaError_t status) noexcept {
  if (status == cudaSuccess) return true;
  if (status == cudaErrorCudartUnloading) {
    NoteExit();
  } else {
    cudaGetLastError();
  }
  return false;
}

void Check(cudaError_t status, const char* function) {
  if (Succeeded(status)) return;
  FailCall(function,
           Str(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")",
               status == cudaErrorInitializationError ? Str(". Note that ", kForked) : ""),
           status == cudaErrorMemoryAllocation);
}

// The driver's statuses have the numbers of the runtime's.
void Check(CUresult status, const char* function) {
  Check(static_cast<cudaError_t>(status), function);
}

void Check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  FailCall(function, cudnnGetErrorString(status),
           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

void Check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  FailCall(function, cublasGetStatusString(status), status == CUBLAS_STATUS_ALLOC_FAILED);
}

bool IsSticky(cudaError_t status) noexcept {
  switch (status) {
    case cudaErrorAssert:
#if CUDART_VERSION >= 12080
    case cudaErrorContained:
    case cudaErrorTensorMemoryLeak:
#endif
    case cudaErrorECCUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
      return true;
    default:
      return false;
  }
}

bool MayCallCuda() noexcept {
  return !is_exiting.load(std::memory_order_relaxed) &&
         claimed_by.load(std::memory_order_relaxed) == getpid();
}

void RequireCuda() {
  const pid_t self = getpid();
  pid_t owner = claimed_by.load(std::memory_order_relaxed);
  if (owner == 0 && claimed_by.compare_exchange_strong(owner, self, std::memory_order_relaxed)) {
    owner = self;
  }
  Require(owner == self, kForked);
  Require(!is_exiting.load(std::memory_order_relaxed),
          "a GPU can no longer be used: the process is exiting, and CUDA shuts down");
}

void WatchForExit() {
  constexpr int64_t kMostWatches = 4096;  // Each takes a few bytes for good.
  if (exit_watches.fetch_add(1, std::memory_order_relaxed) < kMostWatches) std::atexit(NoteExit);
}

}  // namespace opreg::cuda
