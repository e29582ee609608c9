// Running out of memory, and not needing any. By default the longest sweeps take a sample;
// with OPREG_TEST_EXHAUSTIVE set they leave nothing out.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "allocation/allocator.h"
#include "capi/predictor.h"
#include "opreg/c_api.h"
#include "opreg/c_predict_api.h"
#include "opreg/model.h"
#include "support/net.h"
#include "support/operator_case.h"

namespace opreg::test {
namespace {

bool IsExhaustive() { return std::getenv("OPREG_TEST_EXHAUSTIVE") != nullptr; }

OperatorCase CaseOf(const Net& net) { return {"net", net.json(), net.params(), net.inputs(), {}}; }

OperatorCase FirstElementOf(int64_t size) {
  Net net;
  const auto data = net.Input("data", Tensor::Random({size}, 1));
  return CaseOf(net.Output(net.Op("slice", {data}, {{"begin", "0"}, {"end", "1"}})));
}

// It is folded, fused and packed.
OperatorCase ConvolutionNet(int64_t channels, int64_t side) {
  Net net;
  const auto weight = [&](const Shape& shape) { return net.Weight(Tensor::Random(shape, 2, 0.1)); };
  auto x = net.Input("data", Tensor::Random({1, channels, side, side}, 1));
  x = net.Op("Convolution", {x, net.Weight(Tensor::Random({channels, channels, 3, 3}, 3), "w")},
             {{"kernel", "(3, 3)"}, {"num_filter", Str(channels)}, {"no_bias", "1"}});
  x = net.Op("BatchNorm",
             {x, weight({channels}), weight({channels}), weight({channels}), weight({channels})});
  x = net.Op("Pooling", {net.Op("relu", {x})}, {{"global_pool", "1"}, {"pool_type", "avg"}});
  x = net.Op("FullyConnected", {x, weight({3, channels}), weight({3})}, {{"num_hidden", "3"}});
  return CaseOf(net.Output(net.Op("softmax", {x})));
}

// A client of the C API that meets a shortage. A call may fail only from that, must say so, and
// must then succeed when it is repeated.
class Client {
 public:
  explicit Client(const OperatorCase& model, int64_t successes = INT64_MAX,
                  Shortage::Length length = Shortage::kOnce)
      : model_(model), shortage_(successes, length) {
    for (const auto& [name, tensor] : model.inputs) {
      keys_.push_back(name.c_str());
      dtypes_.push_back(static_cast<int>(tensor.dtype));
      extents_.insert(extents_.end(), tensor.shape.begin(), tensor.shape.end());
      bounds_.push_back(extents_.size());
    }
  }

  const OperatorCase& model() const { return model_; }
  bool has_met_the_shortage() const { return shortage_.has_struck(); }

  // Blanks make each model one that no cache has seen.
  std::string UnseenJson() const {
    static uint32_t serial = 0;
    std::string json = model_.json;
    for (uint32_t bits = ++serial; bits > 0; bits /= 2) json.insert(1, bits % 2 == 0 ? " " : "\t");
    return json;
  }

  void* Create() {
    const std::string json = UnseenJson();
    void* handle = nullptr;
    Call([&] {
      return MXPredCreateEx(json.c_str(), model_.params.data(), model_.params.size(), 1, 0,
                            keys_.size(), keys_.data(), bounds_.data(), extents_.data(),
                            keys_.size(), keys_.data(), dtypes_.data(), &handle);
    });
    return handle;
  }

  // The extra key means nothing to the model, but takes a new plan.
  void* Reshape(void* handle) {
    Client wider = *this;
    wider.keys_.push_back("unused");
    wider.extents_.push_back(1);
    wider.bounds_.push_back(wider.extents_.size());
    Call([&] {
      return MXPredReshape(wider.keys_.size(), wider.keys_.data(), wider.bounds_.data(),
                           wider.extents_.data(), handle, &handle);
    });
    return handle;
  }

  void Set(void* handle, const std::string& name, const Tensor& tensor) {
    const auto* data = reinterpret_cast<const float*>(tensor.bytes.data());
    Call([&] { return MXPredSetInput(handle, name.c_str(), data, tensor.shape.size()); });
  }

  // The bytes of output 0.
  std::string Predict(void* handle) {
    for (const auto& [name, tensor] : model_.inputs) Set(handle, name, tensor);
    Call([&] { return MXPredForward(handle); });
    uint32_t* extents = nullptr;
    uint32_t rank = 0;
    Call([&] { return MXPredGetOutputShape(handle, 0, &extents, &rank); });
    uint32_t size = 1;
    for (uint32_t axis = 0; axis < rank; ++axis) size *= extents[axis];
    std::string bytes(size * sizeof(double) + 1, '\0');
    Call([&] { return MXPredGetOutput(handle, 0, reinterpret_cast<float*>(bytes.data()), size); });
    return bytes;
  }

  void Free(void* handle) {
    EXPECT_EQ(shortage_.During([&] { return MXPredFree(handle); }), 0);
  }

  void Call(FunctionRef<int()> call) {
    const bool had_struck = shortage_.has_struck();
    if (shortage_.During(call) == 0) return;
    ASSERT_TRUE(!had_struck && shortage_.has_struck()) << MXGetLastError();
    ASSERT_THAT(MXGetLastError(), testing::HasSubstr("out of memory"));
    ASSERT_EQ(call(), 0) << MXGetLastError();
  }

 private:
  const OperatorCase& model_;
  Shortage shortage_;
  std::vector<const char*> keys_;
  std::vector<int> dtypes_;
  std::vector<uint32_t> bounds_ = {0};
  std::vector<uint32_t> extents_;
};

using Story = std::string (*)(Client&);

std::string PredictOnce(Client& client) {
  void* handle = client.Create();
  std::string answer = client.Predict(handle);
  client.Free(handle);
  return answer;
}

// The live allocations once other models have displaced whatever the caches held. The caches drop
// their dead entries in batches, hence the minimum.
int64_t SettledAllocations() {
  const OperatorCase filler = FirstElementOf(1);
  MXPredForward(nullptr);  // The thread's message takes memory too.
  int64_t least = INT64_MAX;
  for (int i = 0; i < 150; ++i) {
    Client client(filler);
    PredictOnce(client);
    if (i >= 100) least = std::min(least, AllocationsLive());
  }
  return least;
}

// Tells the story once for each of its allocations, which then fails.
void FailEverywhere(const OperatorCase& model, Story story, Shortage::Length length) {
  Client bystander(model);
  const std::string expected = story(bystander);
  void* handle = bystander.Create();
  const std::string own_answer = bystander.Predict(handle);
  const int64_t settled = SettledAllocations();
  int64_t point = 0;
  for (bool has_failed = true; has_failed && !testing::Test::HasFailure(); ++point) {
    Client client(model, point, length);
    EXPECT_TRUE(story(client) == expected) << model.name << ", allocation " << point;
    has_failed = client.has_met_the_shortage();
  }
  EXPECT_GT(point, 50);
  EXPECT_EQ(SettledAllocations(), settled) << model.name;
  EXPECT_TRUE(bystander.Predict(handle) == own_answer) << model.name;
  bystander.Free(handle);
}

// Runs in a child. It registers the operators and makes whatever else is made only once.
int64_t SettledAllocationsAfterFirstCall(bool with_shortages) {
  const OperatorCase model = FirstElementOf(1);
  const auto fails_at = [&](int64_t point) {
    Shortage shortage(point, point % 2 == 0 ? Shortage::kOnce : Shortage::kLasting);
    const char* key = "data";
    const uint32_t bounds_and_extent[] = {0, 1};
    void* handle = nullptr;
    const int status = shortage.During([&] {
      return MXPredCreate(model.json.c_str(), model.params.data(), model.params.size(), 1, 0, 1,
                          &key, bounds_and_extent, bounds_and_extent + 1, &handle);
    });
    EXPECT_EQ(MXPredFree(handle), 0);
    if (status != 0) {
      EXPECT_THAT(MXGetLastError(), testing::HasSubstr("out of memory")) << point;
    }
    return shortage.has_struck();
  };
  if (with_shortages) {
    for (int64_t point = 0; fails_at(point);) point += IsExhaustive() || point < 300 ? 1 : 197;
    // What is made once moves all later points forward, so each is tried several times.
    for (int64_t tries = 0;; ++tries) {
      Client client(model, tries / 3, Shortage::kLasting);
      PredictOnce(client);
      if (!client.has_met_the_shortage()) break;
    }
  }
  return SettledAllocations();
}

// The name of the suite makes GoogleTest run it first, before anything has used the library.
TEST(FailedAllocationDeathTest, InTheVeryFirstCallLeavesNoTrace) {
  int64_t settled[2] = {-1, -2};
  for (const bool with_shortages : {false, true}) {
    int channel[2];
    ASSERT_EQ(pipe(channel), 0);
    int64_t& count = settled[with_shortages ? 1 : 0];
    if (fork() == 0) {
      count = SettledAllocationsAfterFirstCall(with_shortages);
      std::fflush(stdout);
      _exit(!HasFailure() && write(channel[1], &count, sizeof count) > 0 ? 0 : 1);
    }
    close(channel[1]);
    ASSERT_EQ(read(channel[0], &count, sizeof count), sizeof count);
    close(channel[0]);
    wait(nullptr);
  }
  EXPECT_EQ(settled[1], settled[0]);
}

TEST(FailedAllocation, InCreateSetForwardReshapeOrFreeIsAnErrorThatLeaksNothing) {
  const Story story = [](Client& client) {
    void* first = client.Create();
    std::string answers = client.Predict(first);
    void* second = client.Reshape(first);
    answers += client.Predict(second) + client.Predict(first);
    client.Free(first);
    client.Free(second);
    return answers;
  };
  FailEverywhere(ConvolutionNet(2, 5), story, Shortage::kOnce);
  FailEverywhere(ConvolutionNet(2, 5), story, Shortage::kLasting);
  FailEverywhere(FirstElementOf(600'000), PredictOnce, Shortage::kOnce);  // Its input is mapped.
}

TEST(FailedAllocation, WhileSettingWeightsOrMonitoringIsAnErrorThatLeaksNothing) {
  const Story story = [](Client& client) {
    void* handle = client.Create();
    std::string answers;
    for (const int seed : {7, 8}) {  // Built in, and then read in place.
      client.Set(handle, "w", Tensor::Random({2, 2, 3, 3}, seed));
      answers += client.Predict(handle);
    }
    const PredMonitorCallback monitor = [](const char*, void* array, void*) {
      MXNDArrayFree(array);
    };
    client.Call([&] { return MXPredSetMonitorCallback(handle, monitor, nullptr, true); });
    answers += client.Predict(handle);
    client.Free(handle);
    return answers;
  };
  FailEverywhere(ConvolutionNet(2, 5), story, Shortage::kLasting);
}

// The input of a model that has one, named "data".
OpregTensor InputOf(const OperatorCase& model) {
  const Tensor& data = model.inputs.at("data");
  OpregTensor input = {};
  input.data = const_cast<char*>(data.bytes.data());
  input.rank = data.shape.rank();
  std::copy(data.shape.begin(), data.shape.end(), input.shape);
  return input;
}

TEST(FailedAllocation, InAModelOrASessionIsAnErrorThatLeaksNothing) {
  const Story story = [](Client& client) {
    const std::string json = client.UnseenJson();
    const std::string& params = client.model().params;
    const OpregTensor input = InputOf(client.model());
    OpregModel* model = nullptr;
    OpregSession* session = nullptr;
    OpregProfile* profile = nullptr;
    OpregTensor outputs[2];
    const OpregRunOptions options{sizeof options, 0, nullptr, &profile, 0, nullptr};
    client.Call([&] {
      return OpregModelFromMemory(json.data(), json.size(), params.data(), params.size(), {},
                                  &model);
    });
    client.Call([&] { return OpregModelRun(model, &input, 1, &outputs[0], 1, &options); });
    client.Call([&] { return OpregSessionCreate(model, nullptr, &session); });
    client.Call([&] { return OpregSessionRun(session, &input, 1, &outputs[1], 1, nullptr); });
    std::string answers;
    for (OpregTensor& output : outputs) {
      answers.append(static_cast<const char*>(output.data), output.shape[1] * sizeof(float));
      OpregTensorFree(&output);
    }
    OpregProfileFree(profile);
    OpregSessionFree(session);
    OpregModelFree(model);
    return answers;
  };
  FailEverywhere(ConvolutionNet(2, 5), story, Shortage::kOnce);
}

// Control flow compiles and allocates while it runs.
TEST(FailedAllocation, InAnyKindOfOperatorIsAnErrorThatLeaksNothing) {
  const auto is_sampled = testing::ContainsRegex("/(_cond|_foreach|.*boolean_mask|RNN|topk)\\.");
  for (const std::string& path : ListOperatorCaseFiles()) {
    if (!IsExhaustive() && !testing::Value(path, is_sampled)) continue;
    FailEverywhere(ReadOperatorCases(path).at(0), PredictOnce, Shortage::kLasting);
  }
}

TEST(SteadyState, SetForwardAndGetAllocateNothing) {
  const OperatorCase model = ConvolutionNet(32, 64);  // Large enough for the workers.
  Client client(model);
  void* handle = client.Create();
  client.Predict(handle);
  const Tensor& input = model.inputs.at("data");
  const int64_t before = AllocationsMade();
  float output[3];
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  const auto* data = reinterpret_cast<const float*>(input.bytes.data());
  EXPECT_EQ(MXPredSetInput(handle, "data", data, input.shape.size()), 0);
  EXPECT_EQ(MXPredForward(handle), 0);
  EXPECT_EQ(MXPredGetOutputShape(handle, 0, &extents, &rank), 0);
  EXPECT_EQ(MXPredGetOutput(handle, 0, output, 3), 0);
  EXPECT_EQ(AllocationsMade(), before);
  client.Free(handle);
}

TEST(SteadyState, RunsOfAModelOrASessionAllocateNothing) {
  const OperatorCase net = ConvolutionNet(32, 64);
  const OpregTensor input = InputOf(net);
  OpregModel* model = nullptr;
  OpregSession* session = nullptr;
  OpregModelFromMemory(net.json.data(), net.json.size(), net.params.data(), net.params.size(),
                       nullptr, &model);
  ASSERT_EQ(OpregSessionCreate(model, nullptr, &session), OPREG_OK);
  float scores[3];
  const OpregTensor room{nullptr, scores, OPREG_FLOAT32, 2, {1, 3}, {}, nullptr};
  const OpregRunOptions options{sizeof options, INT64_MAX / 2, nullptr, nullptr, 0, nullptr};
  int64_t before = 0;
  for (int round = 0; round < 2; ++round) {
    before = AllocationsMade();
    OpregTensor output;
    EXPECT_EQ(OpregModelRunInto(model, &input, 1, &room, 1, &options), OPREG_OK);
    EXPECT_EQ(OpregSessionRun(session, &input, 1, &output, 1, nullptr), OPREG_OK);
  }
  EXPECT_EQ(AllocationsMade(), before);
  OpregSessionFree(session);
  OpregModelFree(model);
}

TEST(SteadyState, ItMakesNoDifferenceHowTheInputsAreListed) {
  Net net;
  net.Output(net.Op("elemwise_sub", {net.Variable("a"), net.Variable("b")}));
  const Model model = Model::FromMemory(net.json(), net.params());
  model.WarmUp({{"a", {1}}, {"b", {1}}});
  const float a[] = {5};
  const float b[] = {3};
  float by_position[1];
  float reversed[1];
  const int64_t before = AllocationsMade();
  model.RunInto({{"", a, {1}}, {"", b, {1}}}, {{"", by_position, {1}}});
  model.RunInto({{"b", b, {1}}, {"a", a, {1}}}, {{"", reversed, {1}}});
  EXPECT_EQ(AllocationsMade(), before);
  EXPECT_EQ(by_position[0], 2);
  EXPECT_EQ(reversed[0], 2);
}

// Eigen calls malloc, which is not counted here. docs/guarantees.md names its operators.
TEST(SteadyState, NoOperatorAllocatesUnlessShapesDependOnTheData) {
  for (const std::string& path : ListOperatorCaseFiles()) {
    for (const OperatorCase& c : ReadOperatorCases(path)) {
      for (const Mode mode : {Mode::kOptimized, Mode::kPortable}) {
        Predictor predictor = MakePredictor(c.json, c.params, c.inputs, mode);
        if (predictor.plan().first()->rest()) continue;
        predictor.Forward();
        const int64_t before = AllocationsMade();
        predictor.Forward();
        EXPECT_EQ(AllocationsMade(), before) << c.name;
      }
    }
  }
}

}  // namespace
}  // namespace opreg::test
