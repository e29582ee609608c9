// What a server controls and observes, from C++ and from C.
#include <optional>
#include <thread>

#include "api/models.h"
#include "base/threads.h"
#include "opreg/dlpack.h"

namespace opreg::test {
namespace {

using Clock = std::chrono::steady_clock;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr float kOne[] = {1};

TEST(Cancellation, EndsARunBeforeItsNextStep) {
  std::stop_source source;
  int steps = 0;
  const auto hook = [&](const KernelCall&) {
    if (++steps == 2) source.request_stop();
  };
  const Model model = Load(Hooked(hook, 4));
  const auto run = [&] { model.Run({{"", kOne, {1}}}, {.stop = source.get_token()}); };
  EXPECT_THAT(ErrorOf(run), HasSubstr("cancelled at node 'step2'"));
  EXPECT_THAT(run, ThrowsMessage<Cancelled>(HasSubstr("before the first step")));
  EXPECT_EQ(steps, 2);
  EXPECT_EQ(model.Run({{"", kOne, {1}}})[0].elements<float>()[0], 1);
  EXPECT_EQ(model.Count(Counter::kCancelled), 2);
}

TEST(Cancellation, EndsALoopBetweenItsIterations) {
  std::stop_source source;
  int iterations = 0;
  const auto hook = [&](const KernelCall&) {
    if (++iterations == 3) source.request_stop();
  };
  Net net;
  net.Output(net.Op("_foreach", {net.Variable("rows")},
                    {{"num_args", "2"},
                     {"num_outputs", "1"},
                     {"num_out_data", "1"},
                     {"in_data_locs", "[0]"},
                     {"in_state_locs", "[]"},
                     {"remain_locs", "[]"}},
                    "loop"));
  std::string json = net.json();
  json.insert(json.find(R"("name": "loop")"), Str(R"("subgraphs": [)", Hooked(hook).json(), "],"));
  const Model model = Model::FromMemory(json, "");
  EXPECT_THROW(model.Run({{"", Floats(10), {10, 1}}}, {.stop = source.get_token()}), Cancelled);
  EXPECT_EQ(iterations, 3);
  model.Run({{"", Floats(10), {10, 1}}});
  EXPECT_EQ(iterations, 13);
}

TEST(Deadline, EndsARunBeforeItsNextStep) {
  RunOptions options{.deadline = Clock::now() + std::chrono::milliseconds(20)};
  int steps = 0;
  const auto hook = [&](const KernelCall&) {
    if (++steps == 1) std::this_thread::sleep_until(options.deadline);
  };
  const Model model = Load(Hooked(hook, 2));
  EXPECT_THROW(model.Run({{"", kOne, {1}}}, options), DeadlineExceeded);
  EXPECT_LE(steps, 1);
  steps = 1;
  model.Run({{"", kOne, {1}}}, {.deadline = Clock::now() + std::chrono::hours(1)});
  EXPECT_EQ(steps, 3);
  EXPECT_EQ(model.Count(Counter::kDeadlineExceeded), 1);
}

TEST(Threads, TheLowerOfTheModelsAndTheRunsLimitApplies) {
  int lanes = 0;
  const Net net = Hooked([&](const KernelCall& call) { lanes = call.lanes.count; });
  const auto lanes_with = [&](int of_model, int of_run) {
    Load(net, {.threads = of_model}).Run({{"", kOne, {1}}}, {.threads = of_run});
    return lanes;
  };
  EXPECT_EQ(lanes_with(0, 0), ThreadLimit());
  EXPECT_EQ(lanes_with(9999, 0), ThreadLimit());
  EXPECT_EQ(lanes_with(1, 0), 1);
  EXPECT_EQ(lanes_with(0, 1), 1);
  EXPECT_EQ(lanes_with(1, 8), 1);
  EXPECT_EQ(lanes_with(8, 1), 1);
}

TEST(MemoryLimit, CoversAllRunsAndSessionsAndFreesIdleMemoryFirst) {
  const Floats x(1000);
  const Model model = Load(Hooked([](const KernelCall&) {}), {.memory_limit = 6000});
  EXPECT_THAT(
      [&] {
        model.Run({{"", Floats(2000), {2000}}});
      },
      ThrowsMessage<MemoryLimitExceeded>(HasSubstr("the limit is 6000")));
  model.Run({{"", x, {1000}}});
  const int64_t one = model.Count(Counter::kWorkingBytes);
  EXPECT_GE(one, 4000);

  std::optional<Session> session(model);
  session->Run({{"", x, {1000}}});
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), one);
  EXPECT_THROW(model.Run({{"", x, {1000}}}), MemoryLimitExceeded);
  session.reset();
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), 0);
  model.Run({{"", x, {1000}}});
  EXPECT_EQ(model.Count(Counter::kMemoryLimitExceeded), 2);
}

TEST(MemoryLimit, IsNotReachedThroughWhatEarlierRunsLeft) {
  Net net;
  const auto x = net.Variable("x");
  net.Output(net.Op("_contrib_boolean_mask", {net.Op("sin", {x}), x}));
  // The first needs more memory before the mask, and the second more after it.
  const std::vector<Floats> inputs = {Floats(1500, 0), Floats(1000, 1)};
  std::vector<StepTime> steps;
  const auto run = [&](const Model& model, const Floats& input) {
    return model.Run({{"x", input, {std::ssize(input)}}}, {.steps = &steps})[0].shape();
  };
  int64_t limit = 0;
  for (const Floats& input : inputs) {
    const Model alone = Load(net);
    run(alone, input);
    limit = std::max(limit, alone.Count(Counter::kWorkingBytes));
  }
  const size_t steps_alone = steps.size();
  const Model model = Load(net, {.memory_limit = limit});
  EXPECT_EQ(run(model, inputs[0]), Shape({0}));
  EXPECT_EQ(run(model, inputs[1]), Shape({1000}));
  EXPECT_EQ(steps.size(), steps_alone);
}

TEST(WorkingMemory, DoesNotGrowWithTheNumberOfShapesAndCanBeReleased) {
  const Model model = Load(Hooked([](const KernelCall&) {}));
  model.WarmUp({{"data", {500}}});
  const int64_t bytes = model.Count(Counter::kWorkingBytes);
  EXPECT_GE(bytes, 2000);
  EXPECT_EQ(model.Count(Counter::kSucceeded), 0);
  for (int64_t size = 1; size <= 500; ++size) model.Run({{"", Floats(size), {size}}});
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), bytes);
  model.ReleaseMemory();
  EXPECT_EQ(model.Count(Counter::kWorkingBytes), 0);
}

TEST(WarmUp, RunsOnEveryDeviceWithTheDeclaredShapes) {
  int runs = 0;
  const Net net = Hooked([&](const KernelCall&) { ++runs; });
  Load(net, {.devices = {DeviceId::Cpu(), DeviceId::Cpu()}, .inputs = {{"data", {4}}}}).WarmUp({});
  EXPECT_EQ(runs, 2);
  EXPECT_ERROR(Load(net).WarmUp({}), "missing: 'data'");
}

TEST(Counters, TellRunsInProgressAndHowTheyEnded) {
  std::optional<Model> model;
  int64_t running = 0;
  model = Load(Hooked([&](const KernelCall&) { running = model->Count(Counter::kRunning); }));
  model->Run({{"", kOne, {1}}});
  Session(*model).Run({{"", kOne, {1}}});
  EXPECT_THROW(model->Run({}), Error);
  EXPECT_EQ(running, 1);
  EXPECT_EQ(model->Count(Counter::kRunning), 0);
  EXPECT_EQ(model->Count(Counter::kSucceeded, DeviceId::Cpu()), 2);
  EXPECT_EQ(model->Count(Counter::kSucceeded, DeviceId::Gpu(0)), 0);
  EXPECT_EQ(model->Count(Counter::kFailed), 1);
  EXPECT_GT(model->Count(Counter::kNanoseconds), 0);
  EXPECT_ERROR(model->Count(static_cast<Counter>(9)), "no counter 9");
}

TEST(StepTimes, ListTheStepsOfOneRun) {
  const Model model = Load(SumAndDifference());
  const Floats x(6);
  std::vector<StepTime> steps;
  for (int i = 0; i < 2; ++i) model.Run({{"", x, {6}}, {"", x, {6}}}, {.steps = &steps});
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[1].node, "difference");
  EXPECT_EQ(steps[1].op, "elemwise_sub");
  EXPECT_NE(steps[1].kernel, "");
  EXPECT_EQ(steps[1].flops, 6);
}

class CApi : public testing::Test {
 protected:
  CApi() {
    for (int i = 0; i < 2; ++i) inputs[i] = {nullptr, elements[i], OPREG_FLOAT32, 1, {2}, {}, {}};
    EXPECT_EQ(Load(nullptr), OPREG_OK);
  }
  ~CApi() override { OpregModelFree(model); }

  OpregStatus Load(const OpregLoadOptions* options) {
    OpregModelFree(model);
    const std::string json = SumAndDifference().json();
    return OpregModelFromMemory(json.data(), json.size(), nullptr, 0, options, &model);
  }
  OpregStatus RunWith(const OpregRunOptions& options) {
    return OpregModelRunInto(model, inputs, 2, nullptr, 0, &options);
  }
  static Floats Elements(const OpregTensor& tensor) {
    const auto* data = static_cast<const float*>(tensor.data);
    return {data, data + tensor.shape[0]};
  }

  OpregModel* model = nullptr;
  float elements[2][2] = {{5, 50}, {2, 20}};
  OpregTensor inputs[2] = {};
  OpregTensor outputs[2] = {};
};

TEST_F(CApi, OutputsOutliveTheModelAndAreFreedOnce) {
  ASSERT_EQ(OpregModelRun(model, inputs, 2, outputs, 2, nullptr), OPREG_OK);
  OpregModelFree(std::exchange(model, nullptr));
  EXPECT_STREQ(outputs[1].name, "difference_output");
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(3, 30));
  for (OpregTensor* tensor : {&outputs[0], &outputs[1], &outputs[1], &inputs[0]}) {
    OpregTensorFree(tensor);
  }
  EXPECT_EQ(outputs[1].data, nullptr);
  EXPECT_EQ(inputs[0].data, elements[0]);
}

TEST_F(CApi, InferredOutputsNeedOnlyMemoryToBeRunInto) {
  ASSERT_EQ(OpregModelInferOutputs(model, inputs, 2, outputs, 2), OPREG_OK);
  Floats difference(2);
  outputs[1].data = difference.data();
  ASSERT_EQ(OpregModelRunInto(model, inputs, 2, &outputs[1], 1, nullptr), OPREG_OK);
  EXPECT_THAT(difference, ElementsAre(3, 30));
}

TEST_F(CApi, ASessionOutlivesItsModel) {
  OpregSession* session = nullptr;
  ASSERT_EQ(OpregSessionCreate(model, nullptr, &session), OPREG_OK);
  OpregModelFree(std::exchange(model, nullptr));
  ASSERT_EQ(OpregSessionRun(session, inputs, 2, outputs, 2, nullptr), OPREG_OK);
  EXPECT_STREQ(outputs[0].name, "sum_output");
  EXPECT_EQ(outputs[0].owner, nullptr);
  outputs[0].name = outputs[1].name = nullptr;
  ASSERT_EQ(OpregSessionRunInto(session, outputs, 2, inputs, 2, nullptr), OPREG_OK);
  EXPECT_THAT(elements, ElementsAre(ElementsAre(10, 100), ElementsAre(4, 40)));
  OpregDevice device = {OPREG_GPU, 1};
  EXPECT_EQ(OpregSessionGetDevice(session, &device), OPREG_OK);
  EXPECT_EQ(device.type, OPREG_CPU);
  OpregSessionFree(session);
}

TEST_F(CApi, APrecisionIsReadOnlyFromOptionsThatHaveOne) {
  OpregLoadOptions options = {};
  options.struct_size = sizeof options;
  options.precision = OPREG_BFLOAT16;
  EXPECT_EQ(Load(&options), OPREG_OK);
  options.precision = OPREG_INT8;
  EXPECT_EQ(Load(&options), OPREG_ERROR);
  EXPECT_THAT(OpregGetLastError(), HasSubstr("the precision is 'int8'"));
  options.struct_size = offsetof(OpregLoadOptions, precision);
  EXPECT_EQ(Load(&options), OPREG_OK);
}

TEST_F(CApi, EachKindOfFailureHasItsStatus) {
  OpregCancellation* cancellation = nullptr;
  ASSERT_EQ(OpregCancellationCreate(&cancellation), OPREG_OK);
  EXPECT_EQ(RunWith({sizeof(OpregRunOptions), INT64_MAX, cancellation, nullptr, 0, {}}), OPREG_OK);
  OpregCancellationRequest(cancellation);
  EXPECT_EQ(RunWith({sizeof(OpregRunOptions), 0, cancellation, nullptr, 0, {}}), OPREG_CANCELLED);
  OpregCancellationFree(cancellation);
  EXPECT_EQ(RunWith({sizeof(OpregRunOptions), INT64_MIN, {}, {}, 0, {}}), OPREG_DEADLINE_EXCEEDED);
  EXPECT_EQ(RunWith({}), OPREG_ERROR);
  EXPECT_THAT(OpregGetLastError(), HasSubstr("struct_size of 0"));

  OpregLoadOptions options = {};
  options.struct_size = sizeof options;
  options.memory_limit = 1;
  ASSERT_EQ(Load(&options), OPREG_OK);
  outputs[0].owner = &options;
  EXPECT_EQ(OpregModelRun(model, inputs, 2, outputs, 2, nullptr), OPREG_MEMORY_LIMIT_EXCEEDED);
  EXPECT_EQ(outputs[0].owner, nullptr);
}

TEST_F(CApi, RefusesWhatACarelessCallerPasses) {
  const auto error = [](OpregStatus status) {
    return status == OPREG_ERROR ? OpregGetLastError() : "another status";
  };
  const auto run = [&] { return error(OpregModelRun(model, inputs, 2, outputs, 2, nullptr)); };
  EXPECT_THAT(error(OpregModelRun(nullptr, inputs, 2, outputs, 2, {})), HasSubstr("'model'"));
  EXPECT_THAT(error(OpregModelRun(model, nullptr, 2, outputs, 2, {})), HasSubstr("'inputs'"));
  EXPECT_THAT(error(OpregModelRun(model, inputs, 2, nullptr, 2, {})), HasSubstr("'outputs'"));
  EXPECT_THAT(error(OpregModelRun(model, inputs, 2, outputs, 1, {})), HasSubstr("room for 1"));
  inputs[1].rank = 13;
  EXPECT_THAT(run(), HasSubstr("13 axes"));
  inputs[1].dtype = 9;
  EXPECT_THAT(run(), HasSubstr("dtype 9"));
  inputs[0].device.type = 2;
  EXPECT_THAT(run(), HasSubstr("a device has type 2"));
  OpregModel* other = model;
  EXPECT_THAT(error(OpregModelLoad("absent", nullptr, &other)), HasSubstr("no model at 'absent'"));
  EXPECT_EQ(other, nullptr);
}

TEST_F(CApi, TensorsGoOutAndComeBackThroughDLPackWithoutACopy) {
  ASSERT_EQ(OpregModelRun(model, inputs, 2, outputs, 2, nullptr), OPREG_OK);
  const void* sum = outputs[0].data;
  DLManagedTensor* managed = nullptr;
  EXPECT_EQ(OpregTensorToDLPack(&inputs[0], &managed), OPREG_ERROR);
  ASSERT_EQ(OpregTensorToDLPack(&outputs[0], &managed), OPREG_OK);
  EXPECT_EQ(outputs[0].owner, nullptr);
  ASSERT_EQ(OpregTensorFromDLPack("a", &managed->dl_tensor, &inputs[0]), OPREG_OK);
  EXPECT_EQ(inputs[0].data, sum);
  ASSERT_EQ(OpregModelRunInto(model, inputs, 2, &outputs[1], 1, nullptr), OPREG_OK);
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(5, 50));
  managed->deleter(managed);
  OpregTensorFree(&outputs[1]);
}

TEST(DLPack, KeepsEveryDTypeAndRefusesWhatIsNotDense) {
  for (const int code : {0, 1, 2, 3, 4, 5, 6, 7, 12}) {
    const auto dtype = static_cast<DType>(code);
    DLManagedTensor* managed = ToDLPack(opreg::Tensor({"x", {2, 3}, dtype}));
    EXPECT_EQ(FromDLPack("x", managed->dl_tensor).dtype(), dtype);
    managed->deleter(managed);
  }
  float elements[7] = {};
  int64_t shape[] = {2, 1, 3};
  int64_t strides[] = {3, 99, 1};
  DLTensor tensor{elements, {kDLCUDA, 2}, 3, {kDLFloat, 32, 1}, shape, strides, sizeof(float)};
  EXPECT_EQ(FromDLPack("x", tensor).data(), elements + 1);
  EXPECT_EQ(FromDLPack("x", tensor).device(), DeviceId::Gpu(2));
  EXPECT_ERROR(FromDLPack("x", tensor).elements<float>(), "is on gpu:2");
  strides[0] = 1;
  EXPECT_ERROR(FromDLPack("x", tensor), "must be contiguous");
  tensor.strides = nullptr;
  tensor.dtype.lanes = 4;
  EXPECT_ERROR(FromDLPack("x", tensor), "4 lanes");
  tensor.dtype.lanes = 1;
  tensor.device.device_type = kDLOpenCL;
  EXPECT_ERROR(FromDLPack("x", tensor), "device type is 4");
}

}  // namespace
}  // namespace opreg::test
