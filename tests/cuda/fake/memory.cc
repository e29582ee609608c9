// The runtime's functions for memory, and the translation of addresses.
#include <cuda_runtime_api.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "machine.h"

namespace fake_cuda {
namespace {

// What CUDA promises. Addresses are odd multiples of it, so that nothing relies on more.
constexpr size_t kAlignment = 256;
// These bytes follow each allocation, and must still be garbage when it is freed.
constexpr size_t kMargin = 256;
constexpr size_t kMostPinned = size_t{4} << 30;

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// A large block of a round size is a buffer that is mostly never used. Filling all of it would take
// most of a short test's time, so only its ends are filled.
void Spoil(std::byte* storage, size_t size) {
  constexpr size_t kEnd = size_t{256} << 10;
  const size_t skipped = size >= 16 * kEnd && std::has_single_bit(size) ? size - 2 * kEnd : 0;
  const size_t head = std::min(size, kEnd);
  std::memset(storage, kGarbage, head);
  std::memset(storage + head + skipped, kGarbage, size - head - skipped + kMargin);
}

void* Allocate(Call& call, size_t size, bool pinned) {
  Device& device = call->devices[call.device()];
  call.MayBeUnsafe();
  if (size == 0) return nullptr;
  int64_t& in_use = pinned ? device.usage.pinned_bytes : device.usage.bytes;
  const size_t capacity = pinned ? kMostPinned : device.capacity;
  if (size > capacity || in_use + size > capacity) Call::Fail(cudaErrorMemoryAllocation);
  auto* storage =
      static_cast<std::byte*>(std::aligned_alloc(kAlignment, RoundUp(size + kMargin, kAlignment)));
  if (storage == nullptr) Call::Fail(cudaErrorMemoryAllocation);
  Spoil(storage, size);
  ASAN_POISON_MEMORY_REGION(storage + size, kMargin);
  in_use += size;
  ++(pinned ? device.usage.pinned_allocations : device.usage.allocations);

  auto address = reinterpret_cast<uintptr_t>(storage);
  if (!pinned) {
    // In a kernel's arguments, a 32-bit member may be followed by padding that holds half of an old
    // pointer. So that the two never pass for an address, the lower half is no usual number.
    constexpr uintptr_t kLowerHalf = 0x81230000;
    address = kDeviceAddresses + call->address_space_used + kLowerHalf + kAlignment;
    call->address_space_used += RoundUp(kLowerHalf + size + 4096, uintptr_t{1} << 32);
  }
  call->allocations[address] = {address, pinned, call.device(), size, storage, {}, {}, {}};
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Allocation& Whole(Call& call, const void* address, bool pinned) {
  const auto [allocation, offset] = call.Find(address);
  call.Require(allocation != nullptr && offset == 0 && allocation->pinned == pinned,
               "the address is not the start of a live allocation of this kind");
  return *allocation;
}

// Whether work may still use the allocation, other than that on `ordered`.
bool MayBeInUse(const Allocation& allocation, const Stream* ordered) {
  return std::any_of(allocation.uses.begin(), allocation.uses.end(), [&](const auto& use) {
    return use.first != ordered && !Mark{use.first, use.second}.awaited();
  });
}

void Free(Call& call, void* address, bool pinned) {
  call.device();
  call.MayBeUnsafe();
  if (address == nullptr) return;
  const Allocation& allocation = Whole(call, address, pinned);
  call.Require(!MayBeInUse(allocation, nullptr), "nobody has waited for work that uses the memory");
  const int device = allocation.device;
  const bool synchronizes = allocation.made.stream == nullptr;
  call.Discard(reinterpret_cast<uintptr_t>(address));
  if (synchronizes) call.AwaitDevice(device);
}

// One end of a copy.
struct End {
  std::byte* bytes;
  bool pageable;
};

End EndOfCopy(Call& call, Stream* stream, std::string_view name, const void* address, size_t size) {
  call.Require(address != nullptr, std::string(name) + " is null");
  const auto [allocation, offset] = call.Find(address);
  if (!IsDeviceAddress(address) && (allocation == nullptr || offset == allocation->size)) {
    return {static_cast<std::byte*>(const_cast<void*>(address)), true};
  }
  // With unified addressing, an application may copy to and from any device.
  if (stream == nullptr && allocation != nullptr && size <= allocation->size - offset) {
    return {call.Use(stream, *allocation) + offset, false};
  }
  return {call.Reach(stream, name, address, size), false};
}

void Copy(Call& call, void* dst, const void* src, size_t size, cudaMemcpyKind kind,
          cudaStream_t handle) {
  Stream* stream = call.OwnStream(handle);
  if (size == 0) return;
  const bool from_device = IsDeviceAddress(src);
  const bool to_device = IsDeviceAddress(dst);
  const cudaMemcpyKind actual = from_device
                                    ? to_device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost
                                : to_device ? cudaMemcpyHostToDevice
                                            : cudaMemcpyHostToHost;
  call.Require(kind == cudaMemcpyDefault || kind == actual,
               "the direction does not match the pointers", cudaErrorInvalidMemcpyDirection);
  call.Require(!Overlap(dst, size, src, size), "the source and the destination overlap");
  const End to = EndOfCopy(call, stream, "the destination", dst, size);
  const End from = EndOfCopy(call, stream, "the source", src, size);
  if (to.pageable || from.pageable) call.ForbidInCaptureOf(stream);
  Usage& usage = call.usage();
  usage.copies_to_device += actual == cudaMemcpyHostToDevice;
  usage.copies_to_host += actual == cudaMemcpyDeviceToHost;
  usage.pageable_copies += to.pageable || from.pageable;

  // Pageable memory is read before the call returns, and written by then too.
  std::vector<std::byte> staged;
  if (from.pageable) call.Outside([&] { staged.assign(from.bytes, from.bytes + size); });
  call.Enqueue(stream, [=, staged = std::move(staged)] {
    std::memcpy(to.bytes, from.pageable ? staged.data() : from.bytes, size);
  });
  if (to.pageable) call.Await(stream);
}

}  // namespace

std::pair<Allocation*, size_t> Call::Find(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto next = (*this)->allocations.upper_bound(number);
  if (next == (*this)->allocations.begin()) return {};
  auto& [start, allocation] = *std::prev(next);
  if (number - start > allocation.size || allocation.freed.stream != nullptr) return {};
  return {&allocation, number - start};
}

std::byte* Call::Use(Stream* stream, Allocation& allocation) {
  Require(allocation.made.stream == stream || allocation.made.awaited(),
          "the memory was allocated on another stream, which nobody has waited for");
  used_.push_back(&allocation);
  return allocation.storage;
}

std::byte* Call::Reach(Stream* stream, std::string_view name, const void* address, size_t size,
                       size_t alignment) {
  const auto require = [&](bool condition, const char* otherwise, cudaError_t error) {
    if (!condition) Require(false, std::string(name) + otherwise, error);
  };
  const auto [allocation, offset] = Find(address);
  require(address != nullptr, " is null", cudaErrorInvalidValue);
  require(allocation != nullptr,
          IsDeviceAddress(address) ? " is freed or out of bounds" : " is pageable host memory",
          cudaErrorInvalidValue);
  require(allocation->pinned || allocation->device == device(), " belongs to another device",
          cudaErrorInvalidValue);
  require(size <= allocation->size - offset, " runs past the end of its allocation",
          cudaErrorInvalidValue);
  require(offset % alignment == 0, " is misaligned", cudaErrorMisalignedAddress);
  return Use(stream, *allocation) + offset;
}

void Call::Discard(uintptr_t address) {
  const Allocation allocation = (*this)->allocations.extract(address).mapped();
  std::byte* margin = allocation.storage + allocation.size;
  ASAN_UNPOISON_MEMORY_REGION(margin, kMargin);
  if (std::count(margin, margin + kMargin, std::byte{kGarbage}) != kMargin) {
    Record("something wrote past the end of the memory");
  }
  Usage& owner = (*this)->devices[allocation.device].usage;
  (allocation.pinned ? owner.pinned_bytes : owner.bytes) -= allocation.size;
  std::free(allocation.storage);
}

}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::Role;
using fake_cuda::Runtime;

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return Runtime(__func__, Role::kAllocates,
                 [&](Call& call) { *devPtr = fake_cuda::Allocate(call, size, /*pinned=*/false); });
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned int flags) {
  return Runtime(__func__, Role::kAllocates, [&](Call& call) {
    call.Require(flags < 2 * cudaHostAllocWriteCombined, "there are no such flags");
    *pHost = fake_cuda::Allocate(call, size, /*pinned=*/true);
  });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return Runtime(__func__, Role::kAllocates,
                 [&](Call& call) { *ptr = fake_cuda::Allocate(call, size, /*pinned=*/true); });
}

cudaError_t cudaFree(void* devPtr) {
  return Runtime(__func__, Role::kFinishes,
                 [&](Call& call) { fake_cuda::Free(call, devPtr, /*pinned=*/false); });
}

cudaError_t cudaFreeHost(void* ptr) {
  return Runtime(__func__, Role::kFinishes,
                 [&](Call& call) { fake_cuda::Free(call, ptr, /*pinned=*/true); });
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return Runtime(__func__, Role::kAllocates, [&](Call& call) {
    call.Require(call->settings.memory_pools, "the device has no pools", cudaErrorNotSupported);
    fake_cuda::Stream* stream = call.OwnStream(hStream);
    call.ForbidInCaptureOf(stream);
    *devPtr = fake_cuda::Allocate(call, size, /*pinned=*/false);
    if (*devPtr == nullptr) return;
    fake_cuda::Allocation& allocation = *call.Find(*devPtr).first;
    allocation.made = call.Enqueue(stream, [] {});
  });
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    call.Require(call->settings.memory_pools, "the device has no pools", cudaErrorNotSupported);
    fake_cuda::Stream* stream = call.OwnStream(hStream);
    call.ForbidInCaptureOf(stream);
    call.MayBeUnsafe();
    if (devPtr == nullptr) return;
    fake_cuda::Allocation& allocation = fake_cuda::Whole(call, devPtr, /*pinned=*/false);
    call.Reach(stream, "the memory", devPtr, 0);
    if (stream == nullptr) call.Await(nullptr);
    call.Require(!fake_cuda::MayBeInUse(allocation, stream),
                 "nobody has waited for work on another stream that uses the memory");
    if (stream == nullptr) return call.Discard(reinterpret_cast<uintptr_t>(devPtr));
    allocation.freed = {stream, stream->queued + 1};
    call.Enqueue(stream, [] {});
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    *total = call->devices[call.device()].capacity;
    *free = *total - std::min<size_t>(*total, call.usage().bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Runtime(__func__, Role::kWorks,
                 [&](Call& call) { fake_cuda::Copy(call, dst, src, count, kind, stream); });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return Runtime(__func__, Role::kWorks,
                 [&](Call& call) { fake_cuda::Copy(call, dst, src, count, kind, nullptr); });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Stream* queue = call.OwnStream(stream);
    if (count == 0) return;
    std::byte* bytes = call.Reach(queue, "the memory", devPtr, count);
    call.Enqueue(queue, [=] { std::memset(bytes, value, count); });
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    call.device();  // Nothing promises that this works without a context.
    const auto [allocation, offset] = call.Find(ptr);
    *attributes = {};
    attributes->device = cudaInvalidDeviceId;
    if (allocation == nullptr || offset == allocation->size) return;
    attributes->type = allocation->pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = allocation->device;
    attributes->devicePointer = const_cast<void*>(ptr);
    attributes->hostPointer = allocation->pinned ? attributes->devicePointer : nullptr;
  });
}
