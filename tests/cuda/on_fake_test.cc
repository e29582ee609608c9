// Runs the tests on the fake, with those that only it can answer: what was touched, what is
// left, and what happens when a call fails.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <stop_token>

#include "api/models.h"
#include "base/threads.h"
#include "cuda/gpu.h"
#include "fake_cuda.h"
#include "opreg/c_api.h"
#include "opreg/model.h"
#include "runtime/replayer.h"

namespace opreg::test {

std::vector<std::string> Misuses() { return fake_cuda::Violations(); }

namespace {

using fake_cuda::UsageOf;
using testing::HasSubstr;
using testing::IsEmpty;

void ExpectNothingLeft() {
  for (int device = 0; device < fake_cuda::kDevices; ++device) {
    const fake_cuda::Usage usage = UsageOf(device);
    EXPECT_EQ(usage.bytes + usage.pinned_bytes + usage.streams + usage.handles, 0) << device;
    EXPECT_EQ(usage.events + usage.graphs, 0) << device;
  }
  EXPECT_EQ(fake_cuda::LiveDescriptors(), 0);
}

// After every test of this program.
class Inspector : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    EXPECT_THAT(Misuses(), IsEmpty());
    ExpectNothingLeft();
    fake_cuda::Reset();
  }
};

class GpuManners : public testing::Test {
 protected:
  testing::AssertionResult Works(Handle& handle) const {
    testing::AssertionResult result = AreClose(handle.Predict(), expected_);
    return result << " " << handle.error();
  }

  const Case case_ = ResidualNet();
  const std::vector<Tensor> expected_ = case_.RunOnCpu();
};

TEST_F(GpuManners, WorkForOneGpuTouchesNoOther) {
  OnThreads(1, [&](int) {
    Handle handle(case_, 2, 1);
    EXPECT_TRUE(Works(handle));
  });
  for (int device = 0; device < fake_cuda::kDevices; ++device) {
    EXPECT_EQ(UsageOf(device).touched, device == 1) << device;
  }
  EXPECT_EQ(UsageOf(1).default_stream_uses, 0);
}

TEST_F(GpuManners, ForwardNeitherAllocatesNorWaitsForTheDevice) {
  Handle handle(case_, 2, 2);
  fake_cuda::Reset();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(Works(handle));
  const fake_cuda::Usage usage = UsageOf(2);
  EXPECT_EQ(usage.allocations + usage.pinned_allocations, 0);
  EXPECT_EQ(usage.device_synchronizations + usage.pageable_copies, 0);
  EXPECT_EQ(usage.copies_to_device, 3);
  EXPECT_EQ(usage.copies_to_host, 3);
  EXPECT_EQ(fake_cuda::Calls("cudnnGetConvolutionForwardAlgorithm_v7"), 0);
  EXPECT_EQ(fake_cuda::Calls("cudnnConvolutionBiasActivationForward"),
            2 * 2);  // Those with a relu, until they are recorded.
  EXPECT_EQ(usage.busy_waits, 0);
}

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

TEST_F(GpuManners, OnlyAHostStepTakesAShareOfTheCores) {
  static std::vector<bool> found_room;
  const auto build = [](KernelSetup& /*setup*/) -> Kernel {
    return [](const KernelCall& /*call*/) {
      std::atomic<int> ranges = 0;
      ParallelFor(100, int64_t{1} << 30, 2, [&](int64_t, int64_t, int) { ++ranges; });
      found_room.push_back(ranges > 1);
    };
  };
  RegisterBuiltins().Once("loops", [&](Transaction& tx) {
    OpDef(tx, "loops_on_host", "").inputs({"data"}).same_shape().kernel(build);
    OpDef(tx, "loops_on_gpu", "")
        .inputs({"data"})
        .same_shape()
        .set(KernelKey(DeviceType::kGpu), {"loops", build}, kCustomKernelLevel);
  });
  Net net;
  net.Output(net.Op("loops_on_host", {net.Op("loops_on_gpu", {net.Variable("x")})}));
  Session session(LoadOnLastGpu(net));
  const std::vector<ScopedCaller> others(ThreadLimit() / 2);  // One more leaves each one thread.
  found_room.clear();
  RunOn(session, Tensor::Of({1}, {3}));
  EXPECT_THAT(found_room, testing::ElementsAre(ThreadLimit() > 1, false));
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

TEST_F(GpuManners, WithAllTensorsOnTheGpuOnlyTheCallersStreamWaits) {
  const CudaBuffer source(case_.inputs.at("data"), true);
  const CudaBuffer x(Tensor::Random({2, 4, 8, 8}, 7));
  const CudaBuffer y(Tensor::Random({2, 10}, 8));
  const CudaBuffer result(Tensor::Random({2, 10}, 9), true);
  const OpregDevice gpu = {OPREG_GPU, 3};
  OpregLoadOptions on_gpu = {};
  on_gpu.struct_size = sizeof on_gpu;
  on_gpu.devices = &gpu;
  on_gpu.num_devices = 1;
  OpregModel* model = nullptr;
  ASSERT_EQ(OpregModelFromMemory(case_.json.data(), case_.json.size(), case_.params.data(),
                                 case_.params.size(), &on_gpu, &model),
            OPREG_OK);
  const OpregTensor input = {"", x.Target().data(), OPREG_FLOAT32, 4, {2, 4, 8, 8}, gpu, nullptr};
  const OpregTensor output = {"", y.Target().data(), OPREG_FLOAT32, 2, {2, 10}, gpu, nullptr};
  const CallersStream stream;
  const OpregStream theirs = {stream.get(), nullptr};
  OpregRunOptions options = {offsetof(OpregRunOptions, stream), 0, nullptr, nullptr, 0, &theirs};
  EXPECT_EQ(OpregModelRunInto(model, &input, 1, &output, 1, &options), OPREG_OK);
  EXPECT_EQ(fake_cuda::Calls("cudaStreamWaitEvent"), 0);  // An older program has no such field.

  fake_cuda::Reset();
  fake_cuda::HoldWork(true);
  options.struct_size = sizeof options;
  stream.Copy(x, source);
  EXPECT_EQ(OpregModelRunInto(model, &input, 1, &output, 1, &options), OPREG_OK);
  stream.Copy(result, y);
  EXPECT_EQ(UsageOf(3).stream_synchronizations + fake_cuda::Calls("cudaEventSynchronize"), 0);
  stream.Wait();
  EXPECT_TRUE(AreClose({result.Read()}, expected_));
  EXPECT_EQ(OpregModelRunInto(model, &input, 1, &output, 1, &options), OPREG_OK);
  OpregModelFree(model);  // A violation unless it waits.
}

TEST_F(GpuManners, AQueuedRunEndsBeforeItsArenaMoves) {
  const CudaBuffer x(case_.inputs.at("data"));
  const CudaBuffer y(Tensor::Random({2, 10}, 8));
  Session session(LoadOnLastGpu(ResidualNet()));
  const CallersStream stream;
  fake_cuda::HoldWork(true);
  session.RunInto({x.Source()}, {y.Target()}, {.stream = stream.get()});
  RunOn(session, Tensor::Random({9, 4, 8, 8}, 1));
  EXPECT_TRUE(AreClose({y.Read()}, expected_));
}

TEST_F(GpuManners, AStreamOfAnotherGpuIsAnError) {
  const CudaBuffer x(case_.inputs.at("data"));
  const Model model = LoadOnLastGpu(ResidualNet());
  const std::shared_ptr<Stream> other = OpenGpu(0)->TakeStream();
  EXPECT_ERROR(model.Run({x.Source()}, {.stream = other->native_handle()}),
               "the caller's stream: cudaEventRecord failed");
}

TEST_F(GpuManners, AHandleComesAndGoesWithoutStallingTheOthers) {
  Handle staying(case_, 2, 0);
  fake_cuda::Reset();
  for (int i = 0; i < 3; ++i) {
    Handle passing(case_, 2, 0);
    EXPECT_TRUE(Works(passing));
  }
  EXPECT_EQ(UsageOf(0).device_synchronizations, 0);
}

TEST_F(GpuManners, ADeviceGetsOneCopyOfTheWeights) {
  const Predictor first = case_.OnGpu(3);
  const Predictor second = case_.OnGpu(3);
  const Predictor reshaped = first.Reshaped({{"data", {5, 4, 8, 8}}});
  EXPECT_EQ(UsageOf(3).copies_to_device, 2 * 4);  // The weight and the shift of each layer.
}

TEST_F(GpuManners, PlansAreKeptUntilTheLastHandleGoes) {
  {
    const Predictor first = case_.OnGpu();
    first.Reshaped({{"data", {5, 4, 8, 8}}});
    fake_cuda::Reset();
    first.Reshaped({{"data", {5, 4, 8, 8}}});
    EXPECT_EQ(fake_cuda::Calls("cudnnGetConvolutionForwardAlgorithm_v7"), 0);
  }
  ExpectNothingLeft();
}

TEST_F(GpuManners, ResultsAreAwaited) {
  fake_cuda::HoldWork(true);
  Handle handle(case_, 2, 0);
  EXPECT_TRUE(Works(handle));
}

TEST_F(GpuManners, StagingMemoryIsReusedOnlyOnceItHasBeenRead) {
  fake_cuda::HoldWork(true);
  Tensor input{{int64_t{9} << 20}, DType::kUint8, std::string(size_t{8} << 20, 'a')};
  input.bytes.resize(input.shape[0], 'b');
  Net net;
  Predictor predictor = Case(net.Output(net.Op("_opreg_to_gpu", {net.Input("x", input)}))).OnGpu();
  EXPECT_TRUE(Forward(predictor).at(0) == input);
}

TEST_F(GpuManners, AFailedRunLeavesNoWorkQueued) {
  Net net;
  const Net::Entry x = net.Op("exp", {net.Input("x", Tensor::Random({4}, 1))});
  const Model model =
      Model::FromMemory(net.Output(x).json(), net.params(), {.devices = {DeviceId::Gpu(0)}});
  Session session(model);
  void* input = nullptr;
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  ASSERT_EQ(cudaMalloc(&input, 4 * sizeof(float)), cudaSuccess);
  const TensorView view("x", input, {4}, DType::kFloat32, DeviceId::Gpu(0));
  session.Run({view});
  fake_cuda::HoldWork(true);
  fake_cuda::FailCall("cudaMemcpyAsync", 2);  // That of the output.
  EXPECT_THAT(ErrorOf([&] { session.Run({view}); }), HasSubstr("cudaMemcpyAsync failed"));
  EXPECT_EQ(cudaFree(input), cudaSuccess);  // A violation if queued work still reads it.
}

TEST_F(GpuManners, OnlyTimedStepsAreAwaitedOneByOne) {
  const Tensor& input = case_.inputs.at("data");
  const TensorView view("data", input.bytes.data(), input.shape, input.dtype);
  Session session(Model::FromMemory(case_.json, case_.params, {.devices = {DeviceId::Gpu(0)}}));
  session.Run({view});
  const auto count_waits = [&](const RunOptions& options) {
    fake_cuda::Reset();
    session.Run({view}, options);
    return UsageOf(0).stream_synchronizations;
  };
  const std::stop_source stop;
  std::vector<StepTime> steps;
  const int64_t plain = count_waits({});
  EXPECT_EQ(count_waits({.stop = stop.get_token()}), plain);
  const int64_t timed = count_waits({.steps = &steps});
  EXPECT_EQ(timed, plain + std::ssize(steps));
}

TEST_F(GpuManners, CudnnMayRefuseToFuse) {
  for (const auto refusal : {fake_cuda::Refusal::kNotSupported, fake_cuda::Refusal::kBadParam}) {
    fake_cuda::Reset();
    fake_cuda::RefuseFusion(refusal);
    Handle handle(case_, 2, 0);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Works(handle));
    EXPECT_EQ(fake_cuda::Calls("cudnnConvolutionBiasActivationForward"), 2);
  }
}

TEST_F(GpuManners, Tf32IsUsedOnlyOnRequest) {
  Handle exact(case_, 2, 0);
  EXPECT_TRUE(Works(exact));
  EXPECT_EQ(UsageOf(0).tf32_launches, 0);
  setenv("OPREG_ALLOW_TF32", "1", 1);
  Handle rounding(case_, 2, 0);
  unsetenv("OPREG_ALLOW_TF32");
  EXPECT_TRUE(AreClose(rounding.Predict(), expected_, 1e-2));
  EXPECT_EQ(UsageOf(0).tf32_launches, 4);
}

TEST_F(GpuManners, SixteenBitsAreUsedOnlyOnRequest) {
  // cuDNN has no conversion to bfloat16, so those convolutions take TF32.
  for (const auto& [precision, sixteen_bit, tf32] :
       {std::tuple(DType::kFloat32, 0, 0), {DType::kFloat16, 4, 0}, {DType::kBfloat16, 1, 3}}) {
    fake_cuda::Reset();
    Session session(Load(ResidualNet(), {.devices = {DeviceId::Gpu(0)}, .precision = precision}));
    EXPECT_EQ(RunOn(session, case_.inputs.at("data")).dtype, DType::kFloat32);
    EXPECT_EQ(UsageOf(0).sixteen_bit_launches, sixteen_bit);
    EXPECT_EQ(UsageOf(0).tf32_launches, tf32);
  }
}

TEST_F(GpuManners, RunningOutOfMemoryHasItsOwnError) {
  const Tensor& x = case_.inputs.at("data");
  for (const char* function : {"cudaMallocAsync", "cudnnCreate", "cublasCreate"}) {
    Session session(LoadOnLastGpu(ResidualNet()));
    fake_cuda::FailCall(function);
    EXPECT_THROW(RunOn(session, x), DeviceOutOfMemory) << function;
    EXPECT_TRUE(AreClose({RunOn(session, x)}, expected_));
  }
  const OpregDevice gpu = {OPREG_GPU, 0};
  OpregStream stream;
  fake_cuda::SetCapacity(0, 0);
  EXPECT_EQ(OpregStreamTake(&gpu, &stream), OPREG_DEVICE_OUT_OF_MEMORY);
}

TEST_F(GpuManners, RunningOutOfMemoryHarmsNoOtherHandle) {
  Handle first(case_, 2, 1);
  fake_cuda::SetCapacity(1, UsageOf(1).bytes);
  EXPECT_THAT(Handle(case_, 2, 1).error(), HasSubstr("GPU 1 is out of memory"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_TRUE(Works(first));
  Handle elsewhere(case_, 2, 2);
  EXPECT_TRUE(Works(elsewhere));
}

TEST_F(GpuManners, AnyCallMayFail) {
  int64_t nth = 1;
  for (;; ++nth) {
    SCOPED_TRACE(nth);
    fake_cuda::FailCall("", nth);
    {
      Handle handle(case_, 2, 1);
      const bool exists = handle.error().empty();
      for (int run = 0; run < 3; ++run) {  // Step by step, recorded, and replayed.
        const std::vector<Tensor> outputs = handle.Predict();
        EXPECT_TRUE(handle.error().empty() ? AreClose(outputs, expected_)
                                           : testing::AssertionResult(outputs.empty()));
      }
      if (fake_cuda::FailureIsPending()) break;
      if (exists) {
        EXPECT_TRUE(Works(handle));
      }
    }
    ExpectNothingLeft();
    ASSERT_THAT(Misuses(), IsEmpty());
  }
  EXPECT_GT(nth, 80);
}

TEST_F(GpuManners, AFaultStaysOnItsDevice) {
  const auto fault = [&] {
    Handle hit(case_, 2, 1);
    Handle spared(case_, 2, 2);
    fake_cuda::Fault(1);
    hit.Predict();
    EXPECT_THAT(hit.error(), HasSubstr("cudaErrorIllegalAddress"));
    EXPECT_TRUE(Works(spared));
  };
  EXPECT_IN_NEW_PROCESS(fault());  // Nothing can be freed on such a device.
}

TEST_F(GpuManners, AModelGoesOnWithTheDevicesThatWork) {
  const auto fault = [&] {
    const DeviceId first = DeviceId::Gpu(1);
    const DeviceId second = DeviceId::Gpu(2);
    const Model model = Load(ResidualNet(), {.devices = {first, second}});
    const Tensor& x = case_.inputs.at("data");
    const auto run = [&] { model.Run({{"data", x.bytes.data(), x.shape, x.dtype}}); };
    const auto fails_on = [](const char* gpu) {
      return testing::ThrowsMessage<DeviceFailed>(
          HasSubstr(Str(gpu, " has failed with cudaErrorIllegalAddress")));
    };
    model.WarmUp({{"data", x.shape}});
    Session stranded(model, first);
    fake_cuda::Fault(1);
    EXPECT_THAT(run, fails_on("GPU 1"));
    model.WarmUp({{"data", x.shape}});
    for (int i = 0; i < 3; ++i) run();
    EXPECT_EQ(model.Count(Counter::kSucceeded, second), 3);
    EXPECT_EQ(model.Count(Counter::kFailedDevices, first), 1);
    EXPECT_EQ(model.Count(Counter::kFailedDevices), 1);
    const Session busy(model);
    EXPECT_EQ(Session(model).device(), second);
    EXPECT_THAT([&] { RunOn(stranded, x); }, fails_on("GPU 1"));
    const OpregDevice gpu = {OPREG_GPU, 1};
    OpregStream stream;
    EXPECT_EQ(OpregStreamTake(&gpu, &stream), OPREG_DEVICE_FAILED);

    fake_cuda::Fault(2);
    EXPECT_THAT(run, fails_on("GPU 2"));
    EXPECT_THAT(run, fails_on("GPU 1"));
  };
  EXPECT_IN_NEW_PROCESS(fault());
}

TEST_F(GpuManners, DevicesWithoutMemoryPoolsWork) {
  fake_cuda::SetMemoryPools(false);
  Handle handle(case_, 2, 0);
  EXPECT_TRUE(Works(handle));
  EXPECT_GT(fake_cuda::Calls("cudaMalloc"), 0);
}

TEST_F(GpuManners, TheErrorSaysWhatIsMissing) {
  int count = -1;
  EXPECT_EQ(MXGetGPUCount(&count), 0);
  EXPECT_EQ(count, 4);
  EXPECT_THAT(Handle(case_, 2, 4).error(), HasSubstr("shows 4 GPUs"));
  fake_cuda::SetDeviceCount(0);
  EXPECT_THAT(Handle(case_, 2, 0).error(), HasSubstr("shows no GPU"));
  fake_cuda::SetDriver(fake_cuda::Driver::kTooOld);
  EXPECT_THAT(Handle(case_, 2, 0).error(), HasSubstr("driver is too old"));
  fake_cuda::SetDriver(fake_cuda::Driver::kMissing);
  EXPECT_THAT(Handle(case_, 2, 0).error(), HasSubstr("no NVIDIA driver"));
  EXPECT_EQ(MXGetGPUCount(&count), 0);
  EXPECT_EQ(count, 0);
}

// This handler is younger than the back end's own, so only a status tells that CUDA has gone.
TEST_F(GpuManners, TheRuntimeMayShutDownFirst) {
  const auto free_during_exit = [&] {
    static Handle* handle = new Handle(case_, 2, 0);
    std::atexit([] {
      fake_cuda::SetDriver(fake_cuda::Driver::kUnloading);
      delete handle;
      if (!Misuses().empty() || fake_cuda::Calls("cudnnDestroy") > 0) std::_Exit(2);
    });
  };
  EXPECT_IN_NEW_PROCESS(free_during_exit());
}

}  // namespace
}  // namespace opreg::test

int main(int argc, char** argv) {
  setenv("OPREG_CUDA_MODULE", OPREG_TEST_MODULE, 1);
  setenv("OPREG_TEST_GPUS", std::to_string(fake_cuda::kDevices).c_str(), 1);
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new opreg::test::Inspector);
  return RUN_ALL_TESTS();
}
