#include "backends/cuda/device.h"

#include <algorithm>

#include "opreg/model.h"

namespace opreg::cuda {

CudaDevice::CudaDevice(int index) : context_(index) {
  idle_streams_.reserve(kMostIdleStreams);
  context_.Use(
      [&] { OPREG_CUDA_CALL(cudaStreamCreateWithFlags, &allocations_, cudaStreamNonBlocking); });
}

CudaDevice::~CudaDevice() {
  context_.UseIfPossible([&] { Succeeded(cudaStreamDestroy(allocations_)); });
}

void CudaDevice::Use(FunctionRef<void()> work) {
  context_.Use([&] {
    try {
      work();
    } catch (const DeviceFailed&) {
      throw;
    } catch (const Error& error) {
      // The statuses of cuDNN and cuBLAS do not tell, but any call of the runtime does.
      const cudaError_t status = cudaStreamQuery(allocations_);
      if (Succeeded(status) || !IsSticky(status)) throw;
      throw DeviceFailed(Str("GPU ", index(), " has failed with ", cudaGetErrorName(status),
                             ", and can do no more work in this process: ", error.what()));
    }
  });
}

std::shared_ptr<std::byte> CudaDevice::Allocate(int64_t bytes) {
  // A deleter lives as long as any weak pointer, so it lets go of the device by itself.
  auto release = [device = shared_from_this()](std::byte* memory) mutable {
    const std::shared_ptr<CudaDevice> self = std::move(device);
    self->context_.UseIfPossible([&] { self->context_.Free(memory, self->allocations_); });
  };
  std::byte* memory = nullptr;
  Use([&] { memory = context_.Allocate(std::max<int64_t>(bytes, 1), allocations_); });
  return {memory, std::move(release)};
}

std::shared_ptr<Stream> CudaDevice::TakeStream() {
  RequireCuda();
  std::unique_ptr<CudaStream> stream;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_streams_.empty()) {
      stream = std::move(idle_streams_.back());
      idle_streams_.pop_back();
    }
  }
  if (!stream) Use([&] { stream = std::make_unique<CudaStream>(context_); });
  return {stream.release(), [self = shared_from_this()](CudaStream* used) {
            self->TakeBack(std::unique_ptr<CudaStream>(used));
          }};
}

void CudaDevice::TakeBack(std::unique_ptr<CudaStream> stream) noexcept {
  context_.UseIfPossible([&] {
    if (!stream->Finish()) return;
    const std::lock_guard lock(mutex_);
    if (idle_streams_.size() < kMostIdleStreams) idle_streams_.push_back(std::move(stream));
  });
}

bool CudaDevice::Holds(const void* pointer) const { return IsOnDevice(Locate(pointer, context_)); }

}  // namespace opreg::cuda
