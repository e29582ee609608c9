// When kernels are recorded and replayed as CUDA graphs, as only the fake can tell.
#include <cstdlib>
#include <deque>

#include "api/models.h"
#include "cuda/on_fake.h"
#include "opreg/c_api.h"
#include "runtime/replayer.h"

namespace opreg::test {
namespace {

TEST_F(GpuManners, ASteadyRequestIsACopyALaunchAndACopy) {
  OnThreads(4, [&](int device) {
    Handle handle(case_, 2, device);
    const std::vector<Tensor> first = handle.Predict();
    EXPECT_TRUE(Works(handle));
    const fake_cuda::Usage before = UsageOf(device);
    for (int i = 0; i < 5; ++i) EXPECT_EQ(handle.Predict(), first);
    const fake_cuda::Usage after = UsageOf(device);
    EXPECT_EQ(after.launches, before.launches);
    EXPECT_EQ(after.graph_launches - before.graph_launches, 5);
    EXPECT_EQ(after.copies_to_device - before.copies_to_device, 5);
    EXPECT_EQ(after.copies_to_host - before.copies_to_host, 5);
  });
  EXPECT_EQ(fake_cuda::Calls("cudaStreamBeginCapture"), 4);
}

TEST_F(GpuManners, WarmingUpRecords) {
  const Model model = LoadOnLastGpu(ResidualNet());
  const Tensor& x = case_.inputs.at("data");
  model.WarmUp({{"data", x.shape}});
  fake_cuda::Reset();
  std::vector<StepInfo> steps;
  model.Run({{"data", x.bytes.data(), x.shape, x.dtype}}, {.step_infos = &steps});
  EXPECT_EQ(UsageOf(3).launches, 0);
  EXPECT_EQ(UsageOf(3).graph_launches, 1);
  EXPECT_EQ(steps.size(), model.DescribePlan({{"data", x.shape}}, DeviceId::Gpu(3)).steps.size());
}

TEST_F(GpuManners, OnlyAHostStepThatNeedsTheGpuSplitsALaunch) {
  for (const bool needs_gpu : {false, true}) {
    Net net;
    const auto input = [&](const char* name) {
      return net.Input(name, Tensor::Random({4, 9}, *name));
    };
    const Net::Entry sum = net.Op("elemwise_add", {net.Op("exp", {input("a")}), input("b")});
    const Net::Entry on_host =
        net.Op("_np_cumsum", {needs_gpu ? sum : input("c")}, {{"axis", "1"}});
    net.Output(net.Op("elemwise_mul", {net.Op("sin", {sum}), on_host}));
    Predictor predictor = Case(net).OnGpu();
    EXPECT_EQ(OpsOn(Placement::kHost, predictor).size(), 1);
    for (int i = 0; i < 2; ++i) predictor.Forward();
    fake_cuda::Reset();
    EXPECT_TRUE(AreClose(Forward(predictor), net.Run()));
    EXPECT_EQ(UsageOf(0).launches, 0);
    EXPECT_EQ(UsageOf(0).graph_launches, needs_gpu ? 2 : 1);
  }
}

TEST_F(GpuManners, APlugInsOwnKernelIsCalledOnEveryRun) {
  static int calls = 0;
  const auto build = [](KernelSetup& setup) -> Kernel {
    return [bytes = setup.out().bytes()](const KernelCall& call) {
      ++calls;
      call.stream->Copy(call.out(), call.in(0), bytes);
    };
  };
  RegisterBuiltins().Once("counted", [&](Transaction& tx) {
    OpDef(tx, "counted", "")
        .inputs({"data"})
        .same_shape()
        .set(KernelKey(DeviceType::kGpu), {"counted", build}, kCustomKernelLevel);
  });
  Net net;
  net.Output(net.Op("negative", {net.Op("counted", {net.Op("square", {net.Variable("x")})})}));
  Session session(LoadOnLastGpu(net));
  calls = 0;
  for (int i = 0; i < 4; ++i)
    EXPECT_EQ(RunOn(session, Tensor::Of({1}, {3})), Tensor::Of({1}, {-9}));
  EXPECT_EQ(calls, 4);
  EXPECT_EQ(UsageOf(3).graph_launches, 2 * 3);
}

TEST_F(GpuManners, GraphsOfEarlierShapesAreKeptWithinABound) {
  constexpr int64_t kKept = Replayer::kIdleRecordings.objects;
  Net net;
  const Model model = LoadOnLastGpu(net.Output(net.Op("exp", {net.Variable("x")})));
  const auto run = [&](int64_t size) {
    const Floats zeros(size);
    EXPECT_EQ(FloatsOf(model.Run({{"x", zeros, {size}}})[0].view()), Floats(size, 1));
  };
  for (int64_t size = 2 * kKept; size > 0; --size) {
    for (int i = 0; i < 2; ++i) run(size);
  }
  EXPECT_EQ(UsageOf(3).graphs, kKept);
  fake_cuda::Reset();
  for (const int64_t size : {3, 1, 2, 3}) run(size);
  EXPECT_EQ(UsageOf(3).launches, 0);
  model.ReleaseMemory();
  EXPECT_EQ(UsageOf(3).graphs, 0);
}

TEST_F(GpuManners, ASpoiltCaptureIsTriedAgainButNotForEver) {
  for (const int spoilt : {1, 100}) {
    fake_cuda::Reset();
    fake_cuda::SpoilCaptures(spoilt);
    Handle handle(case_, 2, 0);
    const std::vector<Tensor> first = handle.Predict();
    EXPECT_TRUE(AreClose(first, expected_));
    // The tries are 1, 16 and 256 runs apart.
    for (int i = 0; i < 9; ++i) EXPECT_EQ(handle.Predict(), first) << handle.error();
    EXPECT_EQ(fake_cuda::Calls("cudaStreamBeginCapture"), 2);
    EXPECT_EQ(UsageOf(0).graph_launches, spoilt == 1 ? 8 : 0);
    for (int i = 0; i < 300; ++i) EXPECT_EQ(handle.Predict(), first) << handle.error();
    EXPECT_EQ(fake_cuda::Calls("cudaStreamBeginCapture"), spoilt == 1 ? 2 : 4);
    EXPECT_THAT(Misuses(), IsEmpty());
  }
}

TEST_F(GpuManners, NoRequestFailsBecauseOfAGraph) {
  for (const char* function :
       {"cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphGetNodes",
        "cudaGraphInstantiateWithFlags", "cudaGraphLaunch", "cudaGraphDestroy",
        "cudaThreadExchangeStreamCaptureMode", "cudaStreamQuery", "cudaEventRecord",
        "cudaEventSynchronize", "cublasGemmEx"}) {
    SCOPED_TRACE(function);
    Handle handle(case_, 2, 0);
    const std::vector<Tensor> first = handle.Predict();
    fake_cuda::FailCall(function);
    for (int i = 0; i < 3; ++i) EXPECT_EQ(handle.Predict(), first) << handle.error();
    EXPECT_FALSE(fake_cuda::FailureIsPending());
  }
}

TEST_F(GpuManners, GraphsCanBeSwitchedOff) {
  setenv("OPREG_CUDA_GRAPHS", "0", 1);
  Handle handle(case_, 2, 0);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Works(handle));
  unsetenv("OPREG_CUDA_GRAPHS");
  EXPECT_EQ(fake_cuda::Calls("cudaStreamBeginCapture"), 0);
}

// Beyond the idle streams that are kept, closing one waits for the whole device.
TEST_F(GpuManners, ClosingAStreamSpoilsNoCapture) {
  OnThreads(4, [&](int thread) {
    for (int round = 0; round < 4; ++round) {
      std::deque<Handle> handles;
      for (int i = 0; i < (thread == 0 ? 12 : 2); ++i) handles.emplace_back(case_, 2, 0);
      for (int i = 0; i < 4; ++i) EXPECT_TRUE(Works(handles[i % 2]));
    }
  });
  EXPECT_GT(fake_cuda::Calls("cublasDestroy"), 8);
}

}  // namespace
}  // namespace opreg::test
