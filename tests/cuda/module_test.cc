// The real module, as libopreg.so finds it. Each test needs a process that has not loaded it yet.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdio>
#include <cstdlib>

#include "opreg/c_predict_api.h"

namespace {

// Prints the number of GPUs, and what a request for the first one gives.
[[noreturn]] void AskForAGpu() {
  const char* symbol = R"({"nodes": [{"op": "null", "name": "x", "inputs": []},
                                     {"op": "exp", "name": "y", "inputs": [[0, 0, 0]]}],
                           "arg_nodes": [0], "heads": [[1, 0, 0]]})";
  const char no_arrays[32] = {0x12, 0x01};
  const char* key = "x";
  const uint32_t bounds[] = {0, 1};
  const uint32_t extent = 3;
  PredictorHandle handle = nullptr;
  int count = -1;
  const int counted = MXGetGPUCount(&count);
  const int created =
      MXPredCreate(symbol, no_arrays, sizeof no_arrays, 2, 0, 1, &key, bounds, &extent, &handle);
  std::fprintf(stderr, "%d GPUs; %s", count, created == 0 ? "created" : MXGetLastError());
  std::exit(counted);
}

TEST(Module, TheLibraryItselfNeedsNoCuda) {
  for (const char* name : {"libopreg_cuda.so", "libcudnn.so.9"}) {
    EXPECT_EQ(dlopen(name, RTLD_NOW | RTLD_NOLOAD), nullptr);
  }
}

TEST(Module, LoadsAndReportsOnTheDriver) {
  const bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
  EXPECT_EXIT(AskForAGpu(), testing::ExitedWithCode(0),
              has_driver ? "created$|the NVIDIA driver (is too old|shows no GPU)"
                         : "^0 GPUs; GPU 0 cannot be used: no NVIDIA driver is installed$");
}

TEST(Module, ItsAbsenceIsAnError) {
  EXPECT_EXIT((setenv("OPREG_CUDA_MODULE", "./absent.so", 1), AskForAGpu()),
              testing::ExitedWithCode(0),
              "^0 GPUs; GPU 0 cannot be used: there is no GPU back end: .*absent.so");
}

}  // namespace
