#ifndef OPREG_BACKENDS_CUDA_DEVICE_H_
#define OPREG_BACKENDS_CUDA_DEVICE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda/stream.h"

namespace opreg::cuda {

// Thread-safe.
class CudaDevice final : public Device, public std::enable_shared_from_this<CudaDevice> {
 public:
  explicit CudaDevice(int index);
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override;

  int index() const override { return context_.index(); }
  void Use(FunctionRef<void()> work) override;
  std::shared_ptr<std::byte> Allocate(int64_t bytes) override;
  std::shared_ptr<Stream> TakeStream() override;
  bool Holds(const void* pointer) const override;

 private:
  // Closing a stream makes cuBLAS wait for the whole device, so a few are kept for the next taker.
  static constexpr size_t kMostIdleStreams = 8;

  void TakeBack(std::unique_ptr<CudaStream> stream) noexcept;

  const Context context_;
  cudaStream_t allocations_ = nullptr;  // Has no other work, so waiting for it takes no time.

  std::mutex mutex_;  // Never taken in a forked child, where it may be locked for ever.
  std::vector<std::unique_ptr<CudaStream>> idle_streams_;
};

}  // namespace opreg::cuda

#endif  // OPREG_BACKENDS_CUDA_DEVICE_H_
