// What tests ask of the fake, and tell it.
#include "machine.h"

namespace fake_cuda {

Usage UsageOf(int device) { return Lock()->devices.at(device).usage; }
int64_t LiveDescriptors() { return std::ssize(Lock()->descriptors); }
std::vector<std::string> Violations() { return Lock()->violations; }

int64_t Calls(std::string_view function) {
  const Lock machine;
  int64_t total = 0;
  for (const auto& [name, count] : machine->calls) {
    if (function.empty() || name == function) total += count;
  }
  return total;
}

void Reset() {
  HoldWork(false);
  const Lock machine;
  machine->settings = {};
  machine->calls.clear();
  machine->violations.clear();
  for (Device& device : machine->devices) {
    const Usage old = device.usage;
    device = {.usage = {.bytes = old.bytes,
                        .pinned_bytes = old.pinned_bytes,
                        .streams = old.streams,
                        .handles = old.handles,
                        .events = old.events,
                        .graphs = old.graphs}};
  }
}

void HoldWork(bool held) {
  Lock machine;
  machine->settings.held = held;
  if (machine->forked) return;  // The streams' threads stayed with the parent.
  for (const auto& entry : machine->streams) {
    Stream* stream = entry.second.get();
    if (stream->destroyed && stream->awaited == stream->queued) continue;
    machine.Outside([&] { stream->Hold(held); });
  }
}

void Seed(uint64_t seed) { Lock()->settings.seed = seed; }
void SetDeviceCount(int count) { Lock()->settings.device_count = std::min(count, kDevices); }
void SetCapacity(int device, size_t bytes) { Lock()->devices.at(device).capacity = bytes; }
void SetMemoryPools(bool supported) { Lock()->settings.memory_pools = supported; }
void SetDriver(Driver driver) { Lock()->settings.driver = driver; }
void RefuseFusion(Refusal refusal) { Lock()->settings.fusion = refusal; }
void SpoilCaptures(int count) { Lock()->settings.captures_to_spoil = count; }
void Fault(int device) { Lock()->devices.at(device).faulted = true; }

void FailCall(std::string_view function, int64_t nth) {
  const Lock machine;
  machine->settings.failing_function = function;
  machine->settings.calls_until_failure = nth;
}

bool FailureIsPending() { return Lock()->settings.calls_until_failure > 0; }

}  // namespace fake_cuda
