// Finds the back end for GPUs, and shares the devices that it opens.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/cache.h"
#include "base/immortal.h"
#include "base/text.h"
#include "opreg/builtins.h"
#include "opreg/device.h"
#include "opreg/plugin.h"

namespace opreg {
namespace {

constexpr const char* kModule = "libopreg_cuda.so";

constinit Immortal<Cache<Device>> open_devices;

// The one that the environment names, or the one beside this library, or else whichever the dynamic
// loader finds.
std::string FindModule() {
  const char* named = secure_getenv("OPREG_CUDA_MODULE");
  if (named != nullptr && *named != '\0') return named;
  Dl_info info{};
  void* object = nullptr;
  char folder[PATH_MAX] = {};
  const bool is_in_library = dladdr1(&open_devices, &info, &object, RTLD_DL_LINKMAP) != 0 &&
                             *static_cast<link_map*>(object)->l_name != '\0';
  if (!is_in_library || dlinfo(object, RTLD_DI_ORIGIN, folder) != 0) return kModule;
  std::string beside = Str(static_cast<const char*>(folder), "/", kModule);
  return access(beside.c_str(), F_OK) == 0 ? beside : kModule;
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
