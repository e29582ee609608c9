// How the back end uses devices, streams and memory, as only the fake can tell.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdlib>
#include <stop_token>

#include "api/models.h"
#include "base/threads.h"
#include "cuda/on_fake.h"
#include "opreg/c_api.h"

namespace opreg::test {
namespace {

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

TEST_F(GpuManners, DevicesWithoutMemoryPoolsWork) {
  fake_cuda::SetMemoryPools(false);
  Handle handle(case_, 2, 0);
  EXPECT_TRUE(Works(handle));
  EXPECT_GT(fake_cuda::Calls("cudaMalloc"), 0);
}

}  // namespace
}  // namespace opreg::test
