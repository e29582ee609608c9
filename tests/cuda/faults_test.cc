// What happens when a call or a device fails, as only the fake can arrange.
#include <cuda_runtime_api.h>

#include "api/models.h"
#include "cuda/on_fake.h"
#include "opreg/c_api.h"

namespace opreg::test {
namespace {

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
