// What every call of NVIDIA's libraries needs: a check of its status, and a process that may make
// it.
#ifndef OPREG_BACKENDS_CUDA_CALLS_H_
#define OPREG_BACKENDS_CUDA_CALLS_H_

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

namespace opreg::cuda {

// Each throws Error or DeviceOutOfMemory, naming `function`, unless the status is success.
void Check(cudaError_t status, const char* function);
void Check(CUresult status, const char* function);
void Check(cudnnStatus_t status, const char* function);
void Check(cublasStatus_t status, const char* function);

#define OPREG_CUDA_CALL(function, ...) ::opreg::cuda::Check(function(__VA_ARGS__), #function)

// For where nothing may throw. It too leaves no error behind for the application to find.
bool Succeeded(cudaError_t status) noexcept;

// Whether after this status, all further work in the context fails too.
bool IsSticky(cudaError_t status) noexcept;

// CUDA does not survive a fork, and its libraries take themselves apart during exit. What is
// dropped after either is left to the operating system. These are thread-safe.
bool MayCallCuda() noexcept;
void RequireCuda();  // Throws Error, saying which it is. The first call claims this process.
// Exit handlers run latest first, and the libraries add theirs whenever they load another part of
// themselves. So call this after work that may have made them do so.
void WatchForExit();

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_CALLS_H_
