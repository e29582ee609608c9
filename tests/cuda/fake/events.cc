// The runtime's functions for events.
#include <cuda_runtime_api.h>

#include "machine.h"

namespace fake_cuda {
namespace {

Event& LiveEvent(Call& call, cudaEvent_t handle) {
  call.device();
  const auto found = call->events.find(handle);
  call.Require(found != call->events.end(), "the event was destroyed, or never made",
               cudaErrorInvalidResourceHandle);
  return *found->second;
}

}  // namespace
}  // namespace fake_cuda

using fake_cuda::Call;
using fake_cuda::LiveEvent;
using fake_cuda::Role;
using fake_cuda::Runtime;

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned int flags) {
  return Runtime(__func__, Role::kAllocates, [&](Call& call) {
    call.Require(flags <= (cudaEventBlockingSync | cudaEventDisableTiming),
                 "the fake lacks these flags");
    auto made = std::make_unique<fake_cuda::Event>(
        fake_cuda::Event{call.device(), (flags & cudaEventBlockingSync) != 0, {}});
    ++call.usage().events;
    *event = reinterpret_cast<cudaEvent_t>(made.get());
    call->events[*event] = std::move(made);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    --call->devices[LiveEvent(call, event).device].usage.events;
    call->events.erase(event);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    fake_cuda::Event& state = LiveEvent(call, event);
    fake_cuda::Stream* queue = call.AnyStream(stream);
    // The status is the only way to learn this, so it is no violation.
    if (state.device != (queue ? queue->device : call.device())) {
      Call::Fail(cudaErrorInvalidResourceHandle);
    }
    call.ForbidInCaptureOf(queue);
    state.mark = call.Enqueue(queue, [] {});
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Runtime(__func__, Role::kFinishes, [&](Call& call) {
    const fake_cuda::Event& state = LiveEvent(call, event);
    call.MayBeUnsafe();
    call->devices[state.device].usage.busy_waits += !state.sleeps && !state.mark.awaited();
    call.Await(state.mark);
  });
}

// It waits for what the event holds now, whatever is recorded later.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
  return Runtime(__func__, Role::kWorks, [&](Call& call) {
    call.Require(flags == cudaEventWaitDefault, "the fake lacks these flags");
    const fake_cuda::Mark mark = LiveEvent(call, event).mark;
    fake_cuda::Stream* queue = call.AnyStream(stream);
    call.ForbidInCaptureOf(queue);
    if (queue == nullptr || mark.stream == nullptr) return call.Await(mark);
    call->dependencies.push_back({{queue, queue->queued + 1}, mark});
    call.Enqueue(queue, [mark] { mark.stream->Wait(mark.position); });
  });
}
