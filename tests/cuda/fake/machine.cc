#include "machine.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#ifdef __SANITIZE_THREAD__
extern "C" {
void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
void AnnotateIgnoreWritesBegin(const char* file, int line);  // Reads too.
void AnnotateIgnoreWritesEnd(const char* file, int line);
}
#endif

namespace fake_cuda {
namespace {

Machine& TheMachine() {
  static Machine* const machine = [] {
    pthread_atfork([] { TheMachine().mutex.lock(); }, [] { TheMachine().mutex.unlock(); },
                   [] {
                     TheMachine().forked = TheMachine().initialized;
                     TheMachine().mutex.unlock();
                   });
    return new Machine;
  }();
  return *machine;
}

// Made at load, so that the first calls of racing threads are not ordered by its initialisation.
[[maybe_unused]] const Machine& early_machine = TheMachine();

struct Failure {
  cudaError_t error;
};

bool IsDefault(cudaStream_t handle) {
  return handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

}  // namespace

Settings::Settings() {
  const char* text = std::getenv("OPREG_STRESS_SEED");
  seed = text == nullptr ? 0 : std::strtoull(text, nullptr, 10);
}

Lock::Lock() : machine_(TheMachine()) { Acquire(); }
Lock::~Lock() { Release(); }

void Lock::Acquire() {
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
#endif
  machine_.mutex.lock();
}

void Lock::Release() {
  machine_.mutex.unlock();
#ifdef __SANITIZE_THREAD__
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
#endif
}

void Lock::Outside(const std::function<void()>& body) {
  Release();
  const auto acquire = [](Lock* lock) { lock->Acquire(); };
  const std::unique_ptr<Lock, decltype(acquire)> at_end(this, acquire);
  body();
}

Contexts& ThreadContexts() {
  thread_local Contexts contexts{};
  return contexts;
}

cudaError_t& ThreadLastError() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaStreamCaptureMode& ThreadCaptureMode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

cudaError_t Runtime(const char* function, Role role, const std::function<void(Call&)>& body) {
  const cudaError_t error = Call(function, role).Run(body);
  if (error != cudaSuccess) ThreadLastError() = error;
  return error;
}

cudaError_t Call::Run(const std::function<void(Call&)>& body) {
  ++(*this)->calls[function_];
  cudaError_t error = cudaSuccess;
  try {
    if (role_ < Role::kHostAllocates) CheckDriver();
    const bool fails = fails_on_request_ = FailsOnRequest();
    if (!fails || role_ == Role::kFinishes || role_ == Role::kHostFinishes) body(*this);
    if (met_fault_) Fail(cudaErrorIllegalAddress);
    const bool allocates = role_ == Role::kAllocates || role_ == Role::kHostAllocates;
    if (fails) Fail(allocates ? cudaErrorMemoryAllocation : cudaErrorUnknown);
  } catch (const Failure& failure) {
    error = failure.error;
  }
  if (claimed_ != nullptr) claimed_->busy = false;
  return error;
}

void Call::CheckDriver() {
  const Settings& settings = (*this)->settings;
  if (settings.driver == Driver::kUnloading) Fail(cudaErrorCudartUnloading);
  if (settings.driver != Driver::kWorking) Fail(cudaErrorInsufficientDriver);
  if ((*this)->forked) Fail(cudaErrorInitializationError);
  if (settings.device_count == 0) Fail(cudaErrorNoDevice);
  (*this)->initialized = true;
}

bool Call::FailsOnRequest() {
  Settings& settings = (*this)->settings;
  const bool counts =
      settings.failing_function.empty()
          ? role_ != Role::kSelects && role_ != Role::kFinishes && role_ != Role::kHostFinishes
          : settings.failing_function == function_;
  return counts && settings.calls_until_failure > 0 && --settings.calls_until_failure == 0;
}

void Call::Fail(cudaError_t error) { throw Failure{error}; }

void Call::Record(std::string_view violation) {
  (*this)->violations.push_back(std::string(function_).append(": ").append(violation));
}

void Call::Require(bool condition, std::string_view otherwise, cudaError_t error) {
  if (condition) return;
  Record(otherwise);
  Fail(error);
}

int Call::device() {
  Contexts& contexts = ThreadContexts();
  if (contexts.depth == 0) contexts.devices[contexts.depth++] = 0;
  const int index = contexts.devices[contexts.depth - 1];
  Device& current = (*this)->devices[index];
  current.usage.touched = true;
  met_fault_ |= current.faulted;
  if (met_fault_ && role_ != Role::kFinishes) Fail(cudaErrorIllegalAddress);
  return index;
}

void Call::CountLaunch(Rounding rounding) {
  ++usage().launches;
  usage().tf32_launches += rounding == Rounding::kTf32;
  usage().sixteen_bit_launches += rounding == Rounding::kHalf || rounding == Rounding::kBfloat16;
}

Stream* Call::AnyStream(cudaStream_t handle) {
  device();
  if (IsDefault(handle)) {
    ++usage().default_stream_uses;
    return nullptr;
  }
  const auto found = (*this)->streams.find(handle);
  Require(found != (*this)->streams.end() && !found->second->destroyed,
          "the stream was destroyed, or never made", cudaErrorInvalidResourceHandle);
  return found->second.get();
}

Stream* Call::OwnStream(cudaStream_t handle) {
  Stream* stream = AnyStream(handle);
  Require(stream == nullptr || stream->device == device(), "the stream belongs to another device",
          cudaErrorInvalidResourceHandle);
  return stream;
}

Handle* Call::NewHandle(std::string_view library) {
  MayBeUnsafe();
  auto handle = std::make_unique<Handle>();
  handle->library = library;
  handle->device = device();
  ++usage().handles;
  ++usage().allocations;
  Handle* address = handle.get();
  (*this)->handles[address] = std::move(handle);
  return address;
}

Handle& Call::Claim(const void* handle, std::string_view library) {
  const auto found = (*this)->handles.find(handle);
  Require(found != (*this)->handles.end() && !found->second->destroyed &&
              found->second->library == library,
          "the handle was destroyed, or never made");
  Handle& state = *found->second;
  Require(state.device == device(), "the handle belongs to another device");
  Require(!state.busy, "another thread is using the handle");
  state.busy = true;
  claimed_ = &state;
  // Lets a rival in, and lets ThreadSanitizer report one even if the calls do not overlap.
  Outside([&] { ++state.uses; });
  return state;
}

void Call::DeleteHandle(const void* handle, std::string_view library) {
  Claim(handle, library).destroyed = true;
  --usage().handles;
  ForbidInCaptureOn(device());
  AwaitDevice(device());  // Both libraries document that.
}

Mark Call::Enqueue(Stream* stream, std::function<void()> work) {
  if (stream == nullptr) {
    Await(nullptr);
    Outside(work);
    return {};
  }
  if (const auto found = (*this)->captures.find(stream); found != (*this)->captures.end()) {
    Capture& capture = found->second;
    if (capture.invalidated) Fail(cudaErrorStreamCaptureInvalidated);
    for (Allocation* used : std::exchange(used_, {}))
      capture.graph.allocations.insert(used->address);
    capture.graph.work.push_back(std::move(work));
    capture.invalidated = (*this)->settings.captures_to_spoil > 0;
    if (capture.invalidated) --(*this)->settings.captures_to_spoil;
    return {};
  }
  const Mark mark{stream, ++stream->queued};
  for (Allocation* allocation : std::exchange(used_, {})) allocation->uses[stream] = mark.position;
  Outside([&] { stream->Push(std::move(work)); });
  return mark;
}

void Call::Await(Stream* stream) {
  if (stream == nullptr) return AwaitStreams(device(), /*only_blocking=*/true);
  Await(Mark{stream, stream->queued});
}

void Call::NoteAwaited(Mark mark) {
  if (mark.awaited()) return;
  mark.stream->awaited = mark.position;
  std::vector<Mark> reached;
  std::erase_if((*this)->dependencies, [&](const Dependency& dependency) {
    if (dependency.waiter.awaited()) reached.push_back(dependency.awaited);
    return dependency.waiter.awaited();
  });
  for (const Mark earlier : reached) NoteAwaited(earlier);
}

void Call::Await(Mark mark) {
  Stream* stream = mark.stream;
  if (stream == nullptr) return;
  Outside([&] { stream->Wait(mark.position); });
  NoteAwaited(mark);
  met_fault_ |= (*this)->devices[stream->device].faulted;

  // By default a pool gives freed memory back at the next synchronisation.
  std::vector<uintptr_t> freed;
  for (const auto& [address, allocation] : (*this)->allocations) {
    if (allocation.freed.stream == stream && allocation.freed.awaited()) freed.push_back(address);
  }
  for (const uintptr_t address : freed) Discard(address);
}

void Call::Forbid(std::string_view why,
                  const std::function<bool(const Stream*, const Capture&)>& by) {
  bool is_allowed = true;
  for (auto& [stream, capture] : (*this)->captures) {
    if (!by(stream, capture)) continue;
    capture.invalidated = true;
    is_allowed = false;
  }
  Require(is_allowed, why, cudaErrorStreamCaptureUnsupported);
}

void Call::ForbidInCaptureOf(const Stream* stream) {
  Forbid("the stream is capturing",
         [&](const Stream* capturing, const Capture&) { return capturing == stream; });
}

void Call::ForbidInCaptureOn(int device) {
  Forbid("a stream of the device is capturing",
         [&](const Stream* capturing, const Capture&) { return capturing->device == device; });
}

void Call::MayBeUnsafe() {
  const cudaStreamCaptureMode mode = ThreadCaptureMode();
  if (mode == cudaStreamCaptureModeRelaxed) return;
  Forbid("the mode of a capture forbids it", [&](const Stream*, const Capture& capture) {
    return capture.thread == std::this_thread::get_id()
               ? capture.mode != cudaStreamCaptureModeRelaxed
               : capture.mode == cudaStreamCaptureModeGlobal && mode == cudaStreamCaptureModeGlobal;
  });
}

void Call::AwaitDevice(int device) {
  ++(*this)->devices[device].usage.device_synchronizations;
  AwaitStreams(device, /*only_blocking=*/false);
}

void Call::AwaitStreams(int device, bool only_blocking) {
  for (const auto& entry : (*this)->streams) {
    Stream& stream = *entry.second;
    if (stream.device == device && stream.awaited < stream.queued &&
        (stream.blocking || !only_blocking)) {
      Await(&stream);
    }
  }
}

}  // namespace fake_cuda
