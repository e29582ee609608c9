// One model under many threads.
#include <atomic>
#include <latch>
#include <thread>

#include "api/models.h"
#include "runtime/context_pool.h"

namespace opreg::test {
namespace {

void OnThreads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

TEST(SharedModel, GivesEachThreadTheBitsOfALoneRunWhateverTheOthersDo) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 60;
  constexpr int kShapes = 20;  // More than the plans that are kept.
  Net net;
  const auto x =
      net.Op("Convolution", {net.Variable("data"), net.Weight(Tensor::Random({8, 4, 3, 3}, 1))},
             {{"kernel", "(3, 3)"}, {"num_filter", "8"}, {"no_bias", "1"}});
  net.Output(net.Op("softmax", {net.Op("relu", {x})}));
  std::vector<Tensor> inputs;
  std::vector<Floats> expected;
  const auto input = [&](int i) -> TensorView {
    return {"data", inputs[i].bytes.data(), inputs[i].shape, DType::kFloat32};
  };
  for (int i = 0; i < kShapes; ++i) {
    inputs.push_back(Tensor::Random({1, 4, 8 + i, 16}, i));
    expected.push_back(FloatsOf(Load(net).Run({input(i)})[0].view()));
  }
  const Model probe = Load(net);
  probe.WarmUp({{"data", inputs.back().shape}});
  const int64_t limit = 4 * probe.Count(Counter::kWorkingBytes);
  const Model model = Load(net, {.devices = {{}, {}}, .memory_limit = limit});

  std::atomic<int> succeeded = 0;
  std::atomic<int> refused = 0;
  std::stop_source source;
  OnThreads(kThreads, [&](int thread) {
    for (int round = 0; round < kRounds; ++round) {
      const int i = (thread * 7 + round / 2) % kShapes;
      if (thread == 0 && round == kRounds / 2) source.request_stop();
      if (round % 16 == thread) model.ReleaseMemory();
      std::vector<StepTime> steps;
      const RunOptions options{.stop = round % 5 == 0 ? source.get_token() : std::stop_token(),
                               .steps = round % 4 == 0 ? &steps : nullptr};
      try {
        const Floats output = round % 3 == 0 ? FloatsOf(Session(model).Run({input(i)}, options)[0])
                                             : FloatsOf(model.Run({input(i)}, options)[0].view());
        EXPECT_TRUE(output == expected[i]);
        ++succeeded;
      } catch (const Cancelled&) {
        ++refused;
      } catch (const MemoryLimitExceeded&) {
        ++refused;
      }
    }
  });
  EXPECT_GT(succeeded, 0);
  EXPECT_EQ(model.Count(Counter::kSucceeded), succeeded);
  EXPECT_EQ(model.Count(Counter::kCancelled) + model.Count(Counter::kMemoryLimitExceeded), refused);
  EXPECT_EQ(model.Count(Counter::kRunning), 0);
  EXPECT_LE(model.Count(Counter::kWorkingBytes), limit);
  model.ReleaseMemory();
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), 0);
}

TEST(SharedModel, RunsAllCallersAtOnceAndKeepsABoundedNumberOfWorkspaces) {
  constexpr int kThreads = ContextPool::kCapacity + 4;
  std::latch all_inside(kThreads);
  std::atomic<bool> waits = false;
  const Model model = Load(Hooked([&](const KernelCall&) {
    if (waits) all_inside.arrive_and_wait();
  }));
  model.WarmUp({{"data", {1}}});
  const int64_t one = model.Count(Counter::kWorkingBytes);
  waits = true;
  OnThreads(kThreads, [&](int thread) {
    const Floats x = {static_cast<float>(thread)};
    EXPECT_EQ(FloatsOf(model.Run({{"", x, {1}}})[0].view()), x);
  });
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), one * ContextPool::kCapacity);
}

}  // namespace
}  // namespace opreg::test
