// The state of the imagined machine, and the frame around every call into it.
#ifndef OPREG_TESTS_CUDA_FAKE_MACHINE_H_
#define OPREG_TESTS_CUDA_FAKE_MACHINE_H_

#include <array>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "arithmetic.h"
#include "fake_cuda.h"
#include "stream.h"

namespace fake_cuda {

// A place in a stream's queue.
struct Mark {
  // Whether a caller has waited for it. That does not depend on timing, as completion would.
  bool awaited() const { return stream == nullptr || stream->awaited >= position; }

  Stream* stream = nullptr;
  uint64_t position = 0;
};

// Work on one stream that waits for a place in another.
struct Dependency {
  Mark waiter;
  Mark awaited;
};

struct Event {
  int device = 0;
  bool sleeps = false;
  Mark mark;
};

struct Graph {
  int device = 0;
  bool executable = false;
  std::vector<std::function<void()>> work;
  std::set<uintptr_t> allocations;  // That the work uses.
};

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
  Graph graph;
};

struct Allocation {
  uintptr_t address = 0;
  bool pinned = false;
  int device = 0;
  size_t size = 0;
  std::byte* storage = nullptr;
  Mark made;                         // By cudaMallocAsync.
  Mark freed;                        // By cudaFreeAsync.
  std::map<Stream*, uint64_t> uses;  // The last on each stream.
};

// What cuDNN's handles and cuBLAS's have in common.
struct Handle {
  std::string_view library;
  int device = 0;
  bool destroyed = false;
  bool busy = false;
  int64_t uses = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_size = 0;
  bool tf32 = false;
};

struct Device {
  Usage usage;
  size_t capacity = size_t{4} << 30;
  bool faulted = false;
};

struct Settings {
  Settings();

  uint64_t seed;
  bool held = false;
  bool memory_pools = true;
  int device_count = kDevices;
  Driver driver = Driver::kWorking;
  Refusal fusion = Refusal::kNone;
  std::string failing_function;
  int64_t calls_until_failure = 0;
  int captures_to_spoil = 0;
};

struct Machine {
  std::mutex mutex;  // Guards all the rest.
  Settings settings;
  bool initialized = false;
  bool forked = false;
  std::array<Device, kDevices> devices;
  std::map<std::string, int64_t, std::less<>> calls;
  std::vector<std::string> violations;

  std::map<uintptr_t, Allocation> allocations;
  uintptr_t address_space_used = 0;
  // Streams and handles are never freed, so a stale one is never taken for a new one.
  std::map<const void*, std::unique_ptr<Stream>> streams;
  std::map<const void*, std::unique_ptr<Handle>> handles;
  std::map<const void*, std::shared_ptr<void>> descriptors;
  std::map<const void*, std::unique_ptr<Event>> events;
  std::map<const void*, std::shared_ptr<Graph>> graphs;
  std::map<const Stream*, Capture> captures;
  std::vector<Dependency> dependencies;  // Until someone has waited for the waiter.
};

// Holds the machine's mutex. Meanwhile ThreadSanitizer sees neither it nor any access.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  Machine* operator->() const { return &machine_; }

  // Runs `body` without the mutex, and in sight of ThreadSanitizer.
  void Outside(const std::function<void()>& body);

 private:
  void Acquire();
  void Release();

  Machine& machine_;
};

// The calling thread's stack of contexts. Each device has only its primary one.
struct Contexts {
  std::array<int, 64> devices;
  size_t depth;
};
Contexts& ThreadContexts();
cudaError_t& ThreadLastError();
cudaStreamCaptureMode& ThreadCaptureMode();

// Decides what a function needs, and how it fails on request.
enum class Role {
  kAllocates,
  kWorks,
  kSelects,        // Gets or sets the current device.
  kFinishes,       // Waits or releases, and does so even when it then reports a failure.
  kHostAllocates,  // These three need no driver.
  kHostWorks,
  kHostFinishes,
};

// One call of a function of NVIDIA's. Whatever the library, failures are kept as the runtime's
// errors until the call returns.
class Call : public Lock {
 public:
  Call(const char* function, Role role) : function_(function), role_(role) {}

  cudaError_t Run(const std::function<void(Call&)>& body);

  // Ends the call with an error that is not the caller's fault.
  [[noreturn]] static void Fail(cudaError_t error);
  // Ends the call, and records a violation, unless `condition` holds.
  void Require(bool condition, std::string_view otherwise,
               cudaError_t error = cudaErrorInvalidValue);
  void Record(std::string_view violation);

  // The current device. Like the real runtime, this gives a thread with no context device 0's.
  int device();
  Usage& usage() { return (*this)->devices[device()].usage; }

  void CountLaunch(Rounding rounding = Rounding::kNone);

  // The stream behind a handle, of any device or of the current one. Null for a default stream.
  Stream* AnyStream(cudaStream_t handle);
  Stream* OwnStream(cudaStream_t handle);

  // Checks a handle of `library`, and keeps other threads from it until the call ends.
  Handle& Claim(const void* handle, std::string_view library);
  Handle* NewHandle(std::string_view library);
  void DeleteHandle(const void* handle, std::string_view library);

  // The allocation that holds `address`, or ends there, and the offset into it.
  std::pair<Allocation*, size_t> Find(const void* address);
  // Where work on `stream` finds these bytes, which are pinned or on the current device. The next
  // Enqueue counts as a use of them.
  std::byte* Reach(Stream* stream, std::string_view name, const void* address, size_t size,
                   size_t alignment = 1);
  std::byte* Use(Stream* stream, Allocation& allocation);

  // Work for a default stream runs at once, after that of the blocking streams.
  Mark Enqueue(Stream* stream, std::function<void()> work);
  void Await(Stream* stream);
  void Await(Mark mark);
  void AwaitDevice(int device);
  void Discard(uintptr_t address);

  // Each invalidates the captures that forbid this call, and then ends it with a violation.
  void ForbidInCaptureOf(const Stream* stream);
  void ForbidInCaptureOn(int device);
  void MayBeUnsafe();  // The capture modes decide. NVIDIA gives no list of such calls.

  bool fails_on_request() const { return fails_on_request_; }

 private:
  bool FailsOnRequest();
  void CheckDriver();
  void Forbid(std::string_view why, const std::function<bool(const Stream*, const Capture&)>& by);
  void NoteAwaited(Mark mark);
  void AwaitStreams(int device, bool only_blocking);

  const char* function_;
  Role role_;
  bool met_fault_ = false;
  bool fails_on_request_ = false;
  Handle* claimed_ = nullptr;
  std::vector<Allocation*> used_;
};

// Runs a function of the runtime, which leaves its error for cudaGetLastError.
cudaError_t Runtime(const char* function, Role role, const std::function<void(Call&)>& body);

inline bool Overlap(const void* a, size_t a_size, const void* b, size_t b_size) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return a_size != 0 && b_size != 0 && first < second + b_size && second < first + a_size;
}

// As bytes of a float or a half, this is a NaN.
inline constexpr int kGarbage = 0xFF;

// Device addresses have this prefix in their top 8 bits, where no process has memory.
inline constexpr uintptr_t kDeviceAddresses = uintptr_t{0x57} << 56;
inline bool IsDeviceAddress(const void* address) {
  return reinterpret_cast<uintptr_t>(address) >> 56 == kDeviceAddresses >> 56;
}

}  // namespace fake_cuda

#endif  // OPREG_TESTS_CUDA_FAKE_MACHINE_H_
