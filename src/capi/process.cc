// The functions that take no handle.
#include <vector>

#include "base/c_boundary.h"
#include "base/per_thread.h"
#include "base/random_source.h"
#include "base/threads.h"
#include "format/upgrade.h"
#include "frontend/operators.h"
#include "opreg/c_predict_api.h"
#include "opreg/device.h"

namespace opreg::capi {
namespace {

constinit PerThread<std::vector<const char*>> listed_names;

}  // namespace
}  // namespace opreg::capi

using namespace opreg;
using namespace opreg::capi;

const char* MXGetLastError() { return LastError(); }

int MXGetVersion(int* out) {
  return CallFromC([&] { *NotNull(out, "out") = kMxnetVersion; });
}

int MXListAllOpNames(uint32_t* out_size, const char*** out_array) {
  return CallFromC([&] {
    std::vector<const char*>& names = *listed_names;
    names.clear();
    for (const std::string_view name : frontend::RegisterFrontEnd().ListNames()) {
      // MXNet's package defines these itself, and cannot be imported if they are taken.
      if (!(name.starts_with("_npi_") && name.ends_with("_fallback"))) names.push_back(name.data());
    }
    *NotNull(out_size, "out_size") = names.size();
    *NotNull(out_array, "out_array") = names.data();
  });
}

int MXGetGPUCount(int* out) {
  return CallFromC([&] { *NotNull(out, "out") = CountGpus(); });
}

int MXSetNumOMPThreads(int thread_num) {
  SetThreadLimit(thread_num);
  return 0;
}

int MXRandomSeed(int seed) {
  SeedRandom(static_cast<uint32_t>(seed));
  return 0;
}

int MXNotifyShutdown() { return 0; }

int MXNDArrayWaitAll() { return 0; }
