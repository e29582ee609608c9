// The runtime's functions for streams, and kernel launches.
#include <cuda_runtime_api.h>

#include <cstring>

#include "machine.h"

namespace fake_cuda {
namespace {

// The limits of every device from compute capability 7.5 on, for a kernel that asks for no more.
void CheckLimits(Call& call, const LaunchConfig& config, size_t argument_bytes) {
  const auto within = [](const dim3& size, unsigned x, unsigned y, unsigned z) {
    return size.x - 1 < x && size.y - 1 < y && size.z - 1 < z;
  };
  const dim3& block = config.block;
  call.Require(within(config.grid, 0x7FFFFFFF, 65535, 65535), "the grid is empty or too large",
               cudaErrorInvalidConfiguration);
  call.Require(within(block, 1024, 1024, 64) && block.x * block.y * block.z <= 1024,
               "the block is empty or too large", cudaErrorInvalidConfiguration);
  call.Require(config.shared_bytes <= 48 << 10, "shared memory exceeds 48 KiB");
  call.Require(argument_bytes <= 4096, "the arguments exceed 4 KiB");
}

// Any word of a structure may be a device address. One that is freed or another device's may also
// be mere padding, so it is left as it is, and faults if the kernel follows it.
void TranslateWords(Call& call, std::byte* bytes, size_t size) {
  for (size_t at = 0; at + sizeof(void*) <= size; at += sizeof(void*)) {
    void* word = nullptr;
    std::memcpy(&word, bytes + at, sizeof word);
    if (!IsDeviceAddress(word)) continue;
    const auto [allocation, offset] = call.Find(word);
    if (allocation == nullptr || allocation->device != call.device()) continue;
    word = allocation->storage + offset;
    std::memcpy(bytes + at, &word, sizeof word);
  }
}

}  // namespace

cudaError_t internal::Launch(const LaunchConfig& config, const std::vector<Argument>& arguments,
                             std::function<void()> run) {
  return Runtime("cudaLaunchKernel", Role::kWorks, [&](Call& call) {
    Stream* stream = call.OwnStream(config.stream);
    size_t argument_bytes = 0;
    for (size_t index = 0; index < arguments.size(); ++index) {
      const auto [value, size, pointee_alignment] = arguments[index];
      argument_bytes += size;
      if (pointee_alignment == 0) {
        TranslateWords(call, static_cast<std::byte*>(value), size);
        continue;
      }
      void* pointer = nullptr;
      std::memcpy(&pointer, value, size);
      if (pointer == nullptr) continue;
      pointer =
          call.Reach(stream, "argument " + std::to_string(index), pointer, 0, pointee_alignment);
      std::memcpy(value, &pointer, size);
    }
    CheckLimits(call, config, argument_bytes);
    call.CountLaunch();
    call.Enqueue(stream, std::move(run));
  });
}

}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::Role;
using fake_cuda::Runtime;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned int flags) {
  return Runtime(__func__, Role::kAllocates, [&](Call& call) {
    call.Require(flags <= cudaStreamNonBlocking, "there are no such flags");
    const uint64_t seed = call->settings.seed * 1000003 + call->streams.size();
    auto stream = std::make_unique<fake_cuda::Stream>(call.device(), flags == cudaStreamDefault,
                                                      seed, call->settings.held);
    ++call.usage().streams;
    *pStream = reinterpret_cast<cudaStream_t>(stream.get());
    call->streams[*pStream] = std::move(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    fake_cuda::Stream* queue = call.AnyStream(stream);
    call.ForbidInCaptureOf(queue);
    call.MayBeUnsafe();
    fake_cuda::Usage& usage = call->devices[queue ? queue->device : call.device()].usage;
    ++usage.stream_synchronizations;
    usage.busy_waits += queue != nullptr && queue->awaited < queue->queued;
    call.Await(queue);
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    const fake_cuda::Stream* queue = call.AnyStream(stream);
    call.ForbidInCaptureOf(queue);
    call.MayBeUnsafe();
    if (queue != nullptr && queue->awaited < queue->queued) Call::Fail(cudaErrorNotReady);
  });
}

// Returns at once. The work that is queued still runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    fake_cuda::Stream* queue = call.AnyStream(stream);
    call.Require(queue != nullptr, "this is a default stream", cudaErrorInvalidResourceHandle);
    call.ForbidInCaptureOf(queue);
    queue->destroyed = true;
    --call->devices[queue->device].usage.streams;
    call.Outside([&] { queue->Close(); });
  });
}
