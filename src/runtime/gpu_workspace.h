#ifndef OPREG_RUNTIME_GPU_WORKSPACE_H_
#define OPREG_RUNTIME_GPU_WORKSPACE_H_

#include <memory>

#include "opreg/device.h"
#include "runtime/working_memory.h"

namespace opreg {

// What one workspace has on a GPU: a stream, and an arena that only grows. Thread-compatible.
class GpuWorkspace {
 public:
  // `account` may be null, and otherwise must outlive this.
  GpuWorkspace(std::shared_ptr<Device> device, MemoryAccount* account)
      : device_(std::move(device)), account_(account), stream_(device_->TakeStream()) {}

  Device& device() const { return *device_; }
  Stream& stream() const { return *stream_; }
  std::byte* arena() const { return arena_.get(); }

  // If it has to grow, the contents are lost, and a failure leaves it empty.
  void Reserve(int64_t bytes) {
    if (bytes <= arena_bytes_) return;
    device_->Use([&] { stream_->Wait(); });
    arena_bytes_ = 0;
    arena_ = nullptr;
    charge_ = {};
    MemoryCharge charge(account_, bytes);
    arena_ = device_->Allocate(bytes);
    charge_ = std::move(charge);
    arena_bytes_ = bytes;
  }

 private:
  std::shared_ptr<Device> device_;
  MemoryAccount* account_;
  MemoryCharge charge_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
  std::shared_ptr<Stream> stream_;  // Last, so that its work has ended before the arena goes.
};

}  // namespace opreg

#endif  // OPREG_RUNTIME_GPU_WORKSPACE_H_
