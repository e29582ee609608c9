// Threads, devices, and the ways of giving a model its tensors.
#include <cuda_runtime_api.h>

#include <cmath>
#include <deque>
#include <latch>
#include <numeric>

#include "api/models.h"
#include "cuda/gpu.h"
#include "opreg/dlpack.h"
#include "opreg/model.h"

namespace opreg::test {
namespace {

using testing::HasSubstr;

void CheckInCudaMemory(const Net& net, bool is_pinned = false) {
  const std::vector<Tensor> expected = net.Run();
  const CudaBuffer input(net.inputs().begin()->second, is_pinned);
  std::deque<CudaBuffer> outputs;
  std::vector<MutableTensorView> targets;
  targets.reserve(expected.size());
  for (const Tensor& like : expected) {
    targets.push_back(outputs.emplace_back(Tensor::Random(like.shape, 1), is_pinned).Target());
  }
  const Model model = LoadOnLastGpu(net);
  model.RunInto({input.Source()}, targets);
  std::vector<Tensor> actual;
  actual.reserve(outputs.size());
  for (const CudaBuffer& output : outputs) actual.push_back(output.Read());
  EXPECT_TRUE(AreClose(actual, expected));
}

TEST(GpuRuns, SixteenThreadsShareTheGpusAndTheCpu) {
  const Case c = ResidualNet();
  const std::vector<Tensor> expected = c.RunOnCpu();
  const int gpus = CountGpus();
  OnThreads(16, [&](int thread) {
    for (int round = 0; round < 3; ++round) {
      const int device = (thread + round) % (gpus + 1);
      Handle handle(c, device == gpus ? 1 : 2, device % gpus);
      const std::vector<Tensor> first = handle.Predict();
      EXPECT_TRUE(AreClose(first, expected)) << handle.error();
      EXPECT_EQ(handle.Predict(), first);
    }
  });
}

TEST(GpuRuns, OneHandleMovesFromThreadToThread) {
  const Case c = ResidualNet();
  std::optional<Handle> handle;
  OnThreads(1, [&](int) { handle.emplace(c, 2, CountGpus() - 1); });
  OnThreads(1, [&](int) { EXPECT_TRUE(AreClose(handle->Predict(), c.RunOnCpu())); });
  OnThreads(1, [&](int) { handle.reset(); });
}

TEST(GpuRuns, TheCallersDeviceStaysCurrent) {
  const Case c = ResidualNet();
  const auto current = [] {
    int device = -1;
    EXPECT_EQ(cudaGetDevice(&device), cudaSuccess);
    return device;
  };
  OnThreads(1, [&](int) {
    const int own = CountGpus() - 1;
    ASSERT_EQ(cudaSetDevice(own), cudaSuccess);
    {
      Handle handle(c, 2, 0);
      EXPECT_EQ(current(), own);
      EXPECT_TRUE(AreClose(handle.Predict(), c.RunOnCpu()));
      EXPECT_EQ(current(), own);
    }
    EXPECT_EQ(current(), own);
  });
}

TEST(GpuRuns, AMissingDeviceIsAnError) {
  for (const int index : {CountGpus(), -1}) {
    EXPECT_THAT(Handle(ResidualNet(), 2, index).error(),
                HasSubstr(Str("GPU ", index, " cannot be used: there is no such device")));
  }
}

TEST(GpuRuns, TensorsMayBeLargerThanTheStagingMemory) {
  Tensor input{{(int64_t{9} << 20) + 3}, DType::kUint8, {}};
  input.bytes = std::string(251, '\0');
  std::iota(input.bytes.begin(), input.bytes.end(), 0);
  while (std::ssize(input.bytes) < input.shape[0]) input.bytes += input.bytes;
  input.bytes.resize(input.shape[0]);
  Net net;
  Predictor predictor = Case(net.Output(net.Op("_opreg_to_gpu", {net.Input("x", input)}))).OnGpu();
  EXPECT_TRUE(Forward(predictor).at(0) == input);
}

TEST(GpuRuns, EachRunSeesItsOwnInput) {
  Case c = ResidualNet();
  Predictor predictor = c.OnGpu();
  for (uint32_t seed = 0; seed < 5; ++seed) {
    const Tensor& input = c.inputs["data"] = Tensor::Random({2, 4, 8, 8}, seed);
    predictor.SetInput("data", input.bytes.data(), input.shape.size());
    EXPECT_TRUE(AreClose(Forward(predictor), c.RunOnCpu()));
  }
}

// The second run is recorded, and later ones are replayed.
TEST(GpuRuns, ReplayGivesTheBitsOfTimedSteps) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    const Net net = ResidualNet(dtype);
    const Model model =
        Load(net, {.devices = {DeviceId::Gpu(0)}, .inputs = {{"data", Shape::Unknown(), dtype}}});
    Session replayed(model);
    Session timed(model);
    std::vector<StepTime> steps;
    uint32_t seed = 0;
    for (const int64_t batch : {1, 1, 1, 5, 5, 5, 1, 2, 5, 2, 1, 2}) {  // The arena moves once.
      const Shape shape = {batch, 4, 8, 8};
      const Tensor x = Tensor::Of(shape, Tensor::Random(shape, ++seed).elements(), dtype);
      EXPECT_EQ(RunOn(replayed, x), RunOn(timed, x, {.steps = &steps}));
    }
  }
}

TEST(GpuRuns, NanInOneRequestNeverReachesTheNext) {
  for (const bool allow_tf32 : {false, true}) {
    const Net net = ResidualNet();
    const Tensor& clean = net.inputs().at("data");
    Tensor spoilt = clean;
    spoilt.bytes.assign(clean.bytes.size(), '\xFF');
    Session session(Load(net, {.devices = {DeviceId::Gpu(0)}, .allow_tf32 = allow_tf32}));
    const Tensor first = RunOn(session, clean);
    EXPECT_TRUE(AreClose({first}, net.Run(), allow_tf32 ? 1e-2 : 1e-5));
    for (int i = 0; i < 3; ++i) {
      EXPECT_TRUE(std::isnan(RunOn(session, spoilt).elements().at(0)));
      EXPECT_EQ(RunOn(session, clean), first);
    }
  }
}

TEST(GpuRuns, SixteenBitsAreCloseToFloat32) {
  const Net net = ResidualNet();
  for (const DType precision : {DType::kFloat16, DType::kBfloat16}) {
    Session session(Load(net, {.devices = {DeviceId::Gpu(0)}, .precision = precision}));
    EXPECT_TRUE(AreClose({RunOn(session, net.inputs().at("data"))}, net.Run(),
                         precision == DType::kFloat16 ? 1e-2 : 4e-2));
  }
}

TEST(GpuRuns, TheCallersStreamFillsTheInputsAndReadsTheOutputs) {
  const Net net = ResidualNet();
  const Model model = LoadOnLastGpu(net);
  Session on_cpu(Load(net));
  const Tensor like = net.Run().at(0);
  const CudaBuffer x(net.inputs().at("data"));
  const CudaBuffer y(like);
  std::deque<CudaBuffer> sources;
  std::deque<CudaBuffer> results;
  for (uint32_t seed = 0; seed < 5; ++seed) {
    sources.emplace_back(Tensor::Random({2, 4, 8, 8}, seed), true);
    results.emplace_back(like, true);
  }
  const CallersStream stream;
  for (size_t i = 0; i < sources.size(); ++i) {
    stream.Copy(x, sources[i]);
    model.RunInto({x.Source()}, {y.Target()}, {.stream = stream.get()});
    stream.Copy(results[i], y);
  }
  stream.Wait();
  for (size_t i = 0; i < sources.size(); ++i) {
    EXPECT_TRUE(AreClose({results[i].Read()}, {RunOn(on_cpu, sources[i].Read())}));
  }
}

TEST(GpuRuns, TheDefaultStreamMayBeTheCallers) {
  const Net net = ResidualNet();
  const std::vector<Tensor> expected = net.Run();
  const CudaBuffer x(net.inputs().at("data"));
  const CudaBuffer y(Tensor::Random(expected.at(0).shape, 1));
  const Model model = LoadOnLastGpu(net);
  model.RunInto({x.Source()}, {y.Target()}, {.stream = nullptr});
  EXPECT_TRUE(AreClose({y.Read()}, expected));
}

TEST(GpuRuns, ARunLeavesTheApplicationsCaptureAlone) {
  const Case c = ResidualNet();
  const std::vector<Tensor> expected = c.RunOnCpu();
  const Model model = LoadOnLastGpu(ResidualNet());
  const CudaBuffer x(c.inputs.at("data"));
  Handle handle(c, 2, CountGpus() - 1);
  EXPECT_TRUE(AreClose(handle.Predict(), expected));
  model.Run({x.Source()});
  const CallersStream stream;
  ASSERT_EQ(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), cudaSuccess);
  OnThreads(1, [&](int) {
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(AreClose(handle.Predict(), expected)) << handle.error();
  });
  EXPECT_TRUE(AreClose(handle.Predict(), expected)) << handle.error();
  EXPECT_ERROR(model.Run({x.Source()}, {.stream = stream.get()}),
               "the caller's stream: it is being captured");
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
}

// The second time, the weight becomes an input, which each run has to scale and lay out.
TEST(GpuRuns, WeightsCanBeSet) {
  for (const bool allow_tf32 : {false, true}) {
    Predictor on_cpu = ResidualNet().MakePredictor();
    Predictor on_gpu = Case(ResidualNet()).OnGpu(0, {.allow_tf32 = allow_tf32});
    for (uint32_t seed = 0; seed < 3; ++seed) {
      const Tensor weight = Tensor::Random({8, 8, 3, 3}, seed, -0.2F, 0.2F);
      for (Predictor* predictor : {&on_cpu, &on_gpu}) {
        predictor->SetInput("outer_weight", weight.bytes.data(), weight.shape.size());
      }
      EXPECT_TRUE(AreClose(Forward(on_gpu), Forward(on_cpu), allow_tf32 ? 1e-2 : 1e-5));
    }
  }
}

TEST(GpuRuns, AMonitorSeesInnerValues) {
  const auto observe = [](Predictor predictor) {
    predictor.Monitor(true);
    predictor.Forward();
    std::vector<Tensor> values;
    for (size_t i = 0; i < predictor.plan().results().size(); ++i) {
      const TensorView value = predictor.Read(i);
      const auto* bytes = static_cast<const char*>(value.data());
      values.push_back({value.shape(), value.dtype(), {bytes, bytes + value.bytes()}});
    }
    return values;
  };
  EXPECT_TRUE(
      AreClose(observe(Case(ResidualNet()).OnGpu()), observe(ResidualNet().MakePredictor())));
}

TEST(GpuRuns, TensorsMayLieInTheCallersGpuMemory) { CheckInCudaMemory(ResidualNet()); }

TEST(GpuRuns, TensorsMayLieInPinnedMemory) { CheckInCudaMemory(ResidualNet(), true); }

TEST(GpuRuns, TheCallersGpuMemoryAlsoServesTheHostsKernels) {
  Net net;
  const Net::Entry x = net.Input("x", Tensor::Random({4, 9}, 1));
  const Net::Entry running = net.Op("_np_cumsum", {x}, {{"axis", "1"}});
  const Net::Entry sum = net.Op("elemwise_add", {running, x});
  const Net::Entry power = net.Op("exp", {x});
  net.Output(running).Output(sum).Output(net.Op("_np_cumsum", {sum})).Output(power);
  CheckInCudaMemory(
      net.Output(net.Op("Flatten", {power})).Output(net.Weight(Tensor::Random({3}, 2))));
}

TEST(GpuRuns, ShapesMayDependOnTheData) {
  Net net;
  const Net::Entry x = net.Op("exp", {net.Input("x", Tensor::Random({20}, 1))});
  const Net::Entry mask = net.Op("_greater_scalar", {x}, {{"scalar", "1"}});
  const Net::Entry kept = net.Op("_contrib_boolean_mask", {x, mask});
  CheckInCudaMemory(net.Output(net.Op("tile", {kept}, {{"reps", "(100,1)"}})));
}

TEST(GpuRuns, HostMemoryIsNotTakenForTheGpus) {
  const Net net = ResidualNet();
  const Tensor& input = net.inputs().at("data");
  const TensorView view("data", input.bytes.data(), input.shape, input.dtype,
                        DeviceId::Gpu(CountGpus() - 1));
  EXPECT_THAT(ErrorOf([&] { LoadOnLastGpu(net).Run({view}); }),
              HasSubstr("its memory is not there"));
}

std::vector<DeviceId> AllDevices() {
  std::vector<DeviceId> devices(CountGpus() + 1);  // The last stays the CPU.
  for (int i = 0; i < CountGpus(); ++i) devices[i] = DeviceId::Gpu(i);
  return devices;
}

TEST(GpuRuns, EachRunOfAModelGoesToTheLeastBusyDevice) {
  const std::vector<DeviceId> devices = AllDevices();
  std::latch all_inside(2 * std::ssize(devices));
  const Model model =
      Load(Hooked([&](const KernelCall&) { all_inside.arrive_and_wait(); }), {.devices = devices});
  OnThreads(2 * std::ssize(devices), [&](int thread) {
    const Floats x = {static_cast<float>(thread)};
    EXPECT_EQ(FloatsOf(model.Run({{"", x, {1}}})[0].view()), x);
  });
  for (const DeviceId device : devices) EXPECT_EQ(model.Count(Counter::kSucceeded, device), 2);
}

TEST(GpuRuns, ThreadsShareAModelOnAllDevices) {
  const Net net = ResidualNet();
  const Tensor& input = net.inputs().at("data");
  const std::vector<Tensor> expected = net.Run();
  const Model model = Load(net, {.devices = AllDevices()});
  model.WarmUp({{"data", input.shape}});
  OnThreads(8, [&](int thread) {
    for (int round = 0; round < 4; ++round) {
      std::vector<Tensor> actual = {Tensor::Random(expected.at(0).shape, 1)};
      model.RunInto({{"", input.bytes.data(), input.shape, input.dtype}},
                    {{"", actual[0].bytes.data(), actual[0].shape, actual[0].dtype}});
      EXPECT_TRUE(AreClose(actual, {expected[0]}));
      if (round == thread) model.ReleaseMemory();
    }
  });
}

TEST(GpuRuns, SessionsSpreadOverTheDevices) {
  const Model model = Load(ResidualNet(), {.devices = AllDevices()});
  std::vector<Session> sessions;
  for (const DeviceId device : model.devices()) {
    EXPECT_EQ(sessions.emplace_back(model).device(), device);
  }
  sessions.erase(sessions.begin() + 1);
  EXPECT_EQ(Session(model).device(), model.devices()[1]);
}

TEST(GpuRuns, DLPackTensorsTakeARunToTheirGpu) {
  const CudaBuffer x(Tensor::Of({2}, {1, 2}));
  const CudaBuffer y(Tensor::Of({2}, {0, 0}));
  int64_t extent = 2;
  const auto through_dlpack = [&](const CudaBuffer& buffer) {
    const DLDevice device{kDLCUDA, CountGpus() - 1};
    return FromDLPack("", {buffer.Target().data(), device, 1, {kDLFloat, 32, 1}, &extent, {}, 0});
  };
  const Model model = Load(SumAndDifference(), {.devices = AllDevices()});
  const Floats on_host = {10, 20};
  model.RunInto({{"", on_host, {2}}, through_dlpack(x)}, {through_dlpack(y)});
  EXPECT_EQ(y.Read(), Tensor::Of({2}, {11, 22}));
  EXPECT_EQ(model.Count(Counter::kSucceeded, x.Source().device()), 1);
}

TEST(GpuRuns, TheArenaCountsAgainstTheMemoryLimit) {
  Net net;
  const Net::Entry many =
      net.Op("tile", {net.Input("x", Tensor::Of({1}, {1}))}, {{"reps", "(100000,)"}});
  net.Output(net.Op("sum", {many}));
  const Model model = Model::FromMemory(net.json(), net.params(),
                                        {.devices = {DeviceId::Gpu(0)}, .memory_limit = 300'000});
  const float one[] = {1};
  EXPECT_THROW(model.Run({{"x", one, {1}}}), MemoryLimitExceeded);
}

}  // namespace
}  // namespace opreg::test
