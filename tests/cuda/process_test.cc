// The start of a process, its forks and its end.
#include <atomic>
#include <cstdlib>
#include <string>
#include <thread>

#include "cuda/gpu.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

int ColdStarts() {
  const char* given = std::getenv("OPREG_GPU_COLD_STARTS");  // Each takes seconds on hardware.
  return given != nullptr ? std::stoi(given) : 100;
}

// The crash that this project began with.
TEST(GpuProcess, FourThreadsLoadOneModelOnTheirOwnGpusFromCold) {
  const auto start_cold = [] {
    const Case c = Case::Saved("data/formats/v1_9");
    const Tensor expected = ReadArrays(ReadFile("data/formats/v1_9/outputs.nd")).at(0).second;
    const int gpus = std::stoi(std::getenv("OPREG_TEST_GPUS"));  // Asking would warm the process.
    for (int i = 0; i < ColdStarts(); ++i) {
      ASSERT_TRUE(SucceedsInChild([&] {
        OnThreads(4, [&](int thread) {
          Handle handle(c, 2, thread % gpus);
          for (int run = 0; run < 3; ++run) {  // Step by step, recorded, and replayed.
            EXPECT_TRUE(AreClose(handle.Predict(), {expected})) << handle.error();
          }
        });
      }));
    }
  };
  EXPECT_IN_NEW_PROCESS(start_cold());
}

TEST(GpuProcess, TheBackEndComesInOneCommitWhileTheCpuWorks) {
  const auto load = [] {
    const Case c = ResidualNet();
    const std::vector<Tensor> expected = c.RunOnCpu();
    const uint64_t before = Registry::Global().snapshot().version();
    std::atomic<int> loading = 2;
    OnThreads(4, [&](int thread) {
      Handle handle(c, thread < 2 ? 2 : 1, 0);
      if (thread < 2) --loading;
      do {
        ASSERT_TRUE(AreClose(handle.Predict(), expected)) << handle.error();
      } while (loading > 0);
    });
    EXPECT_EQ(Registry::Global().snapshot().version(), before + 1);
  };
  EXPECT_IN_NEW_PROCESS(load());
}

TEST(GpuProcess, AForkedChildGetsAnErrorAndKeepsTheCpu) {
  const auto fork_after_use = [] {
    const Case c = ResidualNet();
    const std::vector<Tensor> expected = c.RunOnCpu();
    std::optional<Handle> inherited(std::in_place, c, 2, 0);
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(AreClose(inherited->Predict(), expected));
    EXPECT_TRUE(SucceedsInChild([&] {
      inherited->Predict();
      EXPECT_THAT(inherited->error(), HasSubstr("forked"));
      EXPECT_THAT(Handle(c, 2, 0).error(), HasSubstr("forked"));
      inherited.reset();
      EXPECT_THAT(Handle(c, 2, 0).error(), HasSubstr("forked"));
      EXPECT_TRUE(AreClose(Handle(c, 1, 0).Predict(), expected));
    }));
    EXPECT_TRUE(AreClose(inherited->Predict(), expected));
  };
  EXPECT_IN_NEW_PROCESS(fork_after_use());
}

// The handler is older than CUDA's own, so it runs after them, as a static destructor would.
TEST(GpuProcess, HandlesMayOutliveCuda) {
  const auto free_during_exit = [] {
    static Handle* handle = nullptr;
    std::atexit([] {
      handle->Predict();
      const bool is_explained = handle->error().find("exiting") != std::string::npos;
      delete handle;
      if (!is_explained || !Misuses().empty()) std::_Exit(2);
    });
    handle = new Handle(ResidualNet(), 2, 0);
    for (int run = 0; run < 2; ++run) EXPECT_EQ(handle->Predict().size(), 1);
  };
  EXPECT_IN_NEW_PROCESS(free_during_exit());
}

}  // namespace
}  // namespace opreg::test
