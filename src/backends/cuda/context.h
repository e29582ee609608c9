#ifndef OPREG_BACKENDS_CUDA_CONTEXT_H_
#define OPREG_BACKENDS_CUDA_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <shared_mutex>

#include "backends/cuda/calls.h"
#include "opreg/function_ref.h"

namespace opreg::cuda {

// 0 if there is no driver, or one that is too old.
int CountDevices();

// Sets, while it lives, which stream captures forbid this thread calls such as waits. A forbidden
// call fails, and spoils the capture. It belongs to the thread that made it.
class [[nodiscard]] ScopedCaptureMode {
 public:
  explicit ScopedCaptureMode(cudaStreamCaptureMode mode) noexcept
      : other_(mode), is_set_(Succeeded(cudaThreadExchangeStreamCaptureMode(&other_))) {}
  ScopedCaptureMode(const ScopedCaptureMode&) = delete;
  ScopedCaptureMode& operator=(const ScopedCaptureMode&) = delete;
  ~ScopedCaptureMode() {
    if (is_set_) Succeeded(cudaThreadExchangeStreamCaptureMode(&other_));
  }

 private:
  cudaStreamCaptureMode other_;
  const bool is_set_;
};

// The primary context of one device, which the application's own CUDA code shares.
//
// It is pushed and popped, and cudaSetDevice is never called: that creates a context, so
// "restoring" device 0 on a thread that had never used CUDA would take memory on GPU 0.
// Thread-safe.
class Context {
 public:
  explicit Context(int index);  // Throws Error, saying whether the driver or the device is missing.

  int index() const { return index_; }
  int compute_capability_major() const { return major_; }

  // Whatever the application is capturing meanwhile, `work` leaves alone.
  void Use(FunctionRef<void()> work) const;
  // For cleaning up. Does nothing if CUDA cannot be called any more. `work` must not throw.
  void UseIfPossible(FunctionRef<void()> work) const noexcept;

  // Within Use. They wait for `stream` alone, where cudaFree would wait for the whole device.
  std::byte* Allocate(int64_t bytes, cudaStream_t stream) const;
  void Free(void* memory, cudaStream_t stream) const noexcept;

  // Waiting for the whole device fails while any of its streams is capturing. So a capture shares
  // this, and such a wait owns it. Take it only within Use, so never in a forked child.
  std::shared_mutex& captures() const { return captures_; }

 private:
  mutable std::shared_mutex captures_;
  int index_;
  int major_ = 0;
  bool has_memory_pools_ = false;
  CUcontext context_ = nullptr;
  decltype(&cuCtxPushCurrent) push_ = nullptr;
  decltype(&cuCtxPopCurrent) pop_ = nullptr;
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_CONTEXT_H_
