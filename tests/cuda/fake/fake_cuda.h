// A fake for the CUDA runtime, cuDNN 9 and cuBLAS, for machines without a GPU. It defines their
// functions, as NVIDIA's headers declare them, and this header controls and observes it.
//
// - Device addresses are mapped to nothing, so host code that follows one faults. Work on a stream
//   gets translated pointers. New memory holds NaNs, and no address is ever used twice.
// - Each stream is a thread that runs its work later, after seeded delays.
// - A call that the documentation forbids returns the documented status, and is also recorded in
//   Violations(), where code that swallows the status cannot hide it.
// - It is stricter than CUDA in some ways. An asynchronous copy stays on the current device, memory
//   is freed only after a wait for the work that uses it, and a stream is not ready until someone
//   has waited for it. A capture is of one stream, and takes in no event and no allocation.
// - Its lock is hidden from ThreadSanitizer, so that it does not cover up races between callers.
//
// Everything here is thread-safe, and works before main and during exit.
#ifndef OPREG_TESTS_CUDA_FAKE_FAKE_CUDA_H_
#define OPREG_TESTS_CUDA_FAKE_FAKE_CUDA_H_

#include <driver_types.h>
#include <vector_types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace fake_cuda {

inline constexpr int kDevices = 4;

// Observing.

struct Usage {
  bool touched = false;  // Whether a real driver would have made a context on the device.

  // What exists now.
  int64_t bytes = 0;
  int64_t pinned_bytes = 0;
  int64_t streams = 0;
  int64_t handles = 0;  // Of cuDNN and cuBLAS.
  int64_t events = 0;
  int64_t graphs = 0;  // Executable or not.

  // What has happened since Reset().
  int64_t allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t launches = 0;  // Kernels, and computations of cuDNN and cuBLAS, also into a capture.
  int64_t tf32_launches = 0;
  int64_t sixteen_bit_launches = 0;  // That round float32 to float16 or bfloat16.
  int64_t graph_launches = 0;
  int64_t copies_to_device = 0;
  int64_t copies_to_host = 0;
  int64_t pageable_copies = 0;
  int64_t default_stream_uses = 0;
  int64_t stream_synchronizations = 0;
  int64_t busy_waits = 0;  // For a stream or an event with work pending, in which a thread spins.
  int64_t device_synchronizations = 0;  // With the implicit ones, of cudaFree and the like.
};

Usage UsageOf(int device);
int64_t LiveDescriptors();

// How often `function`, such as "cudaMalloc", was called since Reset(). "" counts every function.
int64_t Calls(std::string_view function = "");

// "function: what was wrong", for each forbidden call since Reset().
std::vector<std::string> Violations();

// Controlling.

// Forgets violations, counts, touches and faults, and undoes all the settings below. What exists
// stays. No other thread may be using the fake.
void Reset();

// Seeds the delays of streams that are created from now on. The default is $OPREG_STRESS_SEED or 0.
void Seed(uint64_t seed);

// While held, work runs only when a thread waits for it, so a missing wait shows every time.
void HoldWork(bool held);

void SetDeviceCount(int count);              // From 0 to kDevices.
void SetCapacity(int device, size_t bytes);  // 4 GiB by default.
void SetMemoryPools(bool supported);         // Whether there is cudaMallocAsync.

enum class Driver {
  kWorking,
  kMissing,    // cudaErrorInsufficientDriver, and driver version 0.
  kTooOld,     // cudaErrorInsufficientDriver.
  kUnloading,  // cudaErrorCudartUnloading, as during exit.
};
// The child of a fork needs no setting: if its parent had used the driver, its calls fail with
// cudaErrorInitializationError.
void SetDriver(Driver driver);

// Makes the `nth` call of `function` from now fail, once, counting from 1. Calls that allocate run
// out of memory. "" counts every function but those that release something, wait, or get or set
// the current device.
void FailCall(std::string_view function, int64_t nth = 1);
bool FailureIsPending();

// cuDNN may lack a fused kernel for tensors that it can convolve, or want more workspace for one.
// From now on cudnnConvolutionBiasActivationForward says so, which is no violation.
enum class Refusal { kNone, kNotSupported, kBadParam };
void RefuseFusion(Refusal refusal);

// Invalidates the next `count` captures after their first piece of work, as another thread does by
// waiting for the whole device.
void SpoilCaptures(int count);

// As if a kernel had read a bad address: from now on, calls that use `device` fail with
// cudaErrorIllegalAddress, which cudaGetLastError does not clear.
void Fault(int device);

// Launching kernels.

struct LaunchConfig {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

namespace internal {
struct Argument {
  void* value;
  size_t size;
  size_t pointee_alignment;  // 0 unless the argument is a pointer.
};
cudaError_t Launch(const LaunchConfig& config, const std::vector<Argument>& arguments,
                   std::function<void()> run);

template <typename T>
Argument Describe(T& value) {
  static_assert(std::is_trivially_copy_constructible_v<T>, "a launch copies arguments as bytes");
  using Pointee = std::remove_pointer_t<T>;
  if constexpr (!std::is_pointer_v<T> || std::is_function_v<Pointee>) {
    return {&value, sizeof(T), 0};
  } else {
    return {&value, sizeof(void*),
            alignof(std::conditional_t<std::is_void_v<Pointee>, char, Pointee>)};
  }
}
}  // namespace internal

// Stands for kernel<<<grid, block, shared_bytes, stream>>>(arguments...), and checks the same
// limits. The stream later calls kernel(arguments...) once, which is to do the work of the whole
// grid. An argument that is a pointer must be null, or an aligned address in pinned memory or in
// memory of the current device. Device addresses inside other arguments, or captured by `kernel`,
// are translated too. The status is also left for cudaGetLastError.
template <typename Kernel, typename... Arguments>
cudaError_t Launch(const LaunchConfig& config, Kernel kernel, Arguments... arguments) {
  const auto copies = std::make_shared<std::tuple<Kernel, Arguments...>>(kernel, arguments...);
  return internal::Launch(
      config,
      std::apply([](auto&... all) { return std::vector{internal::Describe(all)...}; }, *copies),
      [copies] { std::apply([](auto& function, auto&... rest) { function(rest...); }, *copies); });
}

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_FAKE_CUDA_H_
