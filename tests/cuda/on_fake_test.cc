// Runs the tests on the fake, with those that only it can answer: what was touched, what is
// left, and what happens when a call fails.
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <stop_token>

#include "cuda/gpu.h"
#include "fake_cuda.h"
#include "opreg/model.h"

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
            2 * 3);  // Those with a relu.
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
      const std::vector<Tensor> outputs = handle.Predict();
      if (fake_cuda::FailureIsPending()) break;
      EXPECT_TRUE(handle.error().empty() ? AreClose(outputs, expected_)
                                         : testing::AssertionResult(outputs.empty()));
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
