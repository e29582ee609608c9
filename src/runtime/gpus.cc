// Finds the back end for GPUs, and shares the devices that it opens.
#include <cstdlib>

#include "base/cache.h"
#include "base/immortal.h"
#include "base/text.h"
#include "opreg/builtins.h"
#include "opreg/device.h"
#include "opreg/plugin.h"
#include "registry/shared_object.h"

namespace opreg {
namespace {

constexpr const char* kModule = "libopreg_cuda.so";

constinit Immortal<Cache<Device>> open_devices;

std::string FindModule() {
  const char* named = secure_getenv("OPREG_CUDA_MODULE");
  return named != nullptr && *named != '\0' ? named : internal::FindBesideLibrary(kModule);
}

}  // namespace

const GpuDriver& LoadGpuBackEnd() {
  const Registry& registry = RegisterBuiltins();
  if (registry.snapshot().Find(kGpuDrivers, kGpuDriverName) == nullptr) {
    WithContext([] { return "there is no GPU back end"; }, [] { LoadPlugin(FindModule()); });
  }
  return registry.snapshot().Get(kGpuDrivers, kGpuDriverName);
}

int CountGpus() {
  RegisterBuiltins();  // What this throws is no sign of a missing back end.
  const GpuDriver* driver = nullptr;
  try {
    driver = &LoadGpuBackEnd();
  } catch (const Error&) {
    return 0;
  }
  return driver->count();
}

std::shared_ptr<Device> OpenGpu(int index) {
  return WithContext([&] { return Str("GPU ", index, " cannot be used"); },
                     [&] {
                       const GpuDriver& driver = LoadGpuBackEnd();
                       const Digest key =
                           Digest::Of(Str(reinterpret_cast<uintptr_t>(&driver), " ", index));
                       return std::const_pointer_cast<Device>(
                           open_devices->GetOrBuild(key, [&] { return driver.open(index); }));
                     });
}

}  // namespace opreg
