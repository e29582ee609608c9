// The registry changes while predictors are created and run.
#include <atomic>

#include "opreg/plugin.h"
#include "plugins/kernels.h"
#include "registry/schedule.h"

namespace opreg::test {
namespace {

TEST(Traffic, APluginArrivesWhole) {
  const Net marked = OneNode("abs", "marked");
  const Net custom = OneNode("Custom", "node", 1, {{"op_type", "lucky"}});
  std::atomic<int> runs = 0;
  const auto write = [&](int, Schedule&) {
    while (runs.load(std::memory_order_relaxed) < 10) std::this_thread::yield();
    LoadPlugin(PluginPath("runtime"));
    EXPECT_EQ(FirstOf(custom.Run()), 7);
  };
  Race(0, 3, write, [&](Schedule&) {
    runs.fetch_add(1, std::memory_order_relaxed);
    Predictor predictor = marked.MakePredictor();
    const double first = FirstOf(Forward(predictor));
    EXPECT_THAT(first, testing::AnyOf(1, 7));
    if (first == 7) {
      EXPECT_EQ(FirstOf(custom.Run()), 7);
    }
    EXPECT_EQ(FirstOf(Forward(predictor)), first);
  });
}

TEST(Traffic, PredictorsKeepTheirKernelsAndNewOnesGetTheLatest) {
  const Net net = OneNode("negative");
  Predictor original = net.MakePredictor();
  std::atomic<int> committed = 1;  // What the portable kernel gives, and then each level.
  int level = kCustomKernelLevel;
  Repeat(0.5, [&](int round) {
    const auto write = [&](int, Schedule& schedule) {
      for (int i = 0; i < 10; ++i, ++level, schedule.Dawdle()) {
        AddKernel("negative", level, nullptr);
        committed = level;
        EXPECT_EQ(FirstOf(Forward(original)), 1);
        EXPECT_EQ(FirstOf(net.Run()), level);
      }
    };
    Race(round, 1, write, [&](Schedule& schedule) {
      const int least = committed;
      Predictor predictor = net.MakePredictor();
      const double first = FirstOf(Forward(predictor));
      EXPECT_GE(first, least);
      schedule.Dawdle();
      EXPECT_EQ(FirstOf(Forward(predictor)), first);
    });
  });
}

}  // namespace
}  // namespace opreg::test
