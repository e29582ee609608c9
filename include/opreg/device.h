// What the runtime needs of a GPU: memory, and queues of work. libopreg_cuda.so implements it, and
// is loaded by the first call that asks for a GPU. Another plug-in may take its place:
//
//   tx.define(opreg::kGpuDrivers, opreg::kGpuDriverName, {CountMyDevices, OpenMyDevice});
//
// A kernel for a GPU is registered under KernelKey(DeviceType::kGpu). It is built and called with
// its device in use, gets pointers into that device's memory, and only queues its work:
//
//   auto* stream = static_cast<cudaStream_t>(call.stream->native_handle());
//   Twice<<<blocks, threads, 0, stream>>>(call.in<float>(0), call.out<float>(), count);
//
// There, KernelSetup::Derive takes constant inputs only, and derives on the host. Those inputs are
// not copied to the device as well, so the kernel gets null for them.
//
// A kernel with KernelDef::may_be_rewritten is not called on every run: what it queues is recorded
// and replayed. Any other is called each time.
#ifndef OPREG_DEVICE_H_
#define OPREG_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "opreg/function_ref.h"
#include "opreg/graph.h"
#include "opreg/transaction.h"

namespace opreg {

// Work that a stream has recorded, with the addresses that it had. Drop it before the stream, which
// may still be running it. Thread-compatible.
class OPREG_API Recording {
 public:
  virtual ~Recording() = default;

  // Queues all of it on that stream, within Device::Use. If false, it has queued nothing.
  [[nodiscard]] virtual bool Replay() = 0;

  virtual int64_t bytes() const = 0;  // Roughly what it takes, on both sides together.
};

// Work that one device does in order. Call it only within Device::Use. Failures throw Error, and
// may be those of earlier work. Thread-compatible.
class OPREG_API Stream {
 public:
  virtual ~Stream() = default;

  // Each side may be on the host or on the device, as long as one is on the device. A copy to the
  // host has arrived on return. Ordinary host memory has been read on return, but memory that the
  // driver has pinned must stay as it is until Wait.
  virtual void Copy(void* to, const void* from, int64_t bytes) = 0;

  // Returns when all work so far is done.
  virtual void Wait() = 0;

  virtual void* native_handle() const = 0;  // With CUDA, a cudaStream_t.

  // Records what `queue` queues, and runs none of it. `queue` must neither copy nor wait. Null if
  // that cannot be done now, as when `queue` throws Error.
  virtual std::unique_ptr<Recording> Record(FunctionRef<void()> /*queue*/) { return nullptr; }

  // Makes the later work on one stream wait for the work so far on another, while the host goes on.
  // Both are native handles of this device, and one is this stream's.
  virtual void Order(void* /*first*/, void* /*then*/) { Fail("this device cannot order streams"); }
};

// One GPU. Its memory and its streams keep it open, and may be dropped by any thread at any time,
// also during exit and after a fork. Failures throw Error. Thread-safe.
class OPREG_API Device {
 public:
  virtual ~Device() = default;

  virtual int index() const = 0;

  // Makes this the calling thread's device for the time of `work`, and touches no other. May nest.
  // An Error becomes DeviceFailed (opreg/model.h) if the device can do no more work.
  virtual void Use(FunctionRef<void()> work) = 0;

  // Uninitialised, and aligned to at least kAlignment. Drop it only when no queued work uses it.
  virtual std::shared_ptr<std::byte> Allocate(int64_t bytes) = 0;

  // A stream that nobody else has.
  virtual std::shared_ptr<Stream> TakeStream() = 0;

  // Whether `pointer` leads into this device's memory, whoever allocated that. Call it within Use.
  virtual bool Holds(const void* pointer) const = 0;
};

// Both are called by any number of threads at once.
struct GpuDriver {
  std::function<int()> count;  // 0 if the machine has no driver or no device.
  std::function<std::shared_ptr<Device>(int index)> open;  // Throws Error, saying what is missing.
};
inline constexpr TableKey<GpuDriver> kGpuDrivers{"GpuDriver"};
inline constexpr std::string_view kGpuDriverName = "gpu";

// A key of Graph::attrs. It is there if the plan lets a GPU round the float32 operands of products
// to TF32, which has 10 bits of mantissa.
inline constexpr const char* kAllowTf32 = "allow_tf32";
inline bool AllowsTf32(const Graph& graph) { return graph.attrs.contains(kAllowTf32); }
// The same for float16. It never comes without kAllowTf32.
inline constexpr const char* kAllowFloat16 = "allow_float16";

// Adds the kernels for GPUs to the global registry, unless they are there. That needs neither a
// device nor a driver. Throws Error. Thread-safe.
OPREG_API const GpuDriver& LoadGpuBackEnd();

// How many GPUs can be opened; 0 also if there is no back end for them. Thread-safe.
OPREG_API int CountGpus();

// The object that all users of that GPU share. Throws Error, saying whether it is the back end, the
// driver or the device that is missing. Thread-safe.
OPREG_API std::shared_ptr<Device> OpenGpu(int index);

}  // namespace opreg

#endif  // OPREG_DEVICE_H_
