// The MXPred* functions, and in particular what they do where MXNet's misbehave.
#include "capi/client.h"
#include "opreg/error.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// (a, b) -> (a + 2b + 10, 3a + 4b + 20), under a loss head that copies it.
Net Linear(DType dtype = DType::kFloat32, bool has_bias_in_file = true) {
  Net net;
  const Net::Entry fc = net.Op(
      "FullyConnected",
      {net.Variable("data"), net.Weight(Tensor::Of({2, 2}, {1, 2, 3, 4}, dtype), "w"),
       has_bias_in_file ? net.Weight(Tensor::Of({2}, {10, 20}, dtype), "b") : net.Variable("b")},
      {{"num_hidden", "2"}}, "fc");
  return net.Output(net.Op("LinearRegressionOutput", {fc, net.Variable("label")}, {}, "loss"));
}

// relu((2x - 1) / 2 * 3 + 1): a convolution, a batch norm and an activation, which are fused.
Net Fused() {
  Net net;
  const auto weight = [&](const char* name, double value) {
    return net.Weight(Tensor::Of({1}, {value}), name);
  };
  const Net::Entry conv =
      net.Op("Convolution", {net.Variable("data"), net.Weight(Tensor::Of({1, 1, 1, 1}, {2}), "w")},
             {{"kernel", "(1,1)"}, {"num_filter", "1"}, {"no_bias", "True"}}, "conv");
  const Net::Entry bn =
      net.Op("BatchNorm",
             {conv, weight("gamma", 3), weight("beta", 1), weight("mean", 1), weight("var", 4)},
             {{"eps", "0"}, {"fix_gamma", "False"}}, "bn");
  return net.Output(net.Op("Activation", {bn}, {{"act_type", "relu"}}, "relu"));
}

Shapes OneRow() { return {{"data", {1, 2}}}; }
Shapes TwoPixels() { return {{"data", {1, 1, 1, 2}}}; }

TEST(Create, KnowsTheOutputsBeforeAnyForward) {
  const Client p(Linear(), {{"data", {3, 2}}, {"not_in_the_model", {5}}});
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  ASSERT_THAT(MXPredGetOutputShape(p.handle, 0, &extents, &rank), Succeeds());
  EXPECT_THAT(std::vector(extents, extents + rank), ElementsAre(3, 2));
  EXPECT_THAT(MXPredGetOutputShape(p.handle, 1, &extents, &rank),
              FailsWith("index 1 is out of range"));
}

TEST(Create, NamesTheCauseOfEachFailureAndStoresNull) {
  const auto create = [](const Shapes& shapes, int device = 1) {
    Client p;
    p.handle = &p;
    const int result = p.Create(Linear(), shapes, {}, device);
    EXPECT_EQ(p.handle, nullptr);
    return result;
  };
  EXPECT_THAT(create({}), FailsWith("no shape was given, or can be inferred, for 'data'"));
  EXPECT_THAT(create({{"dta", {1, 2}}}), FailsWith("a shape was given for 'dta'"));
  EXPECT_THAT(
      create({{"data", {1, 3}}}),
      FailsWith("node 'fc' (FullyConnected): input 'weight' (parameter 'w') has shape (2,2), "
                "but (2,3) is expected"));
  EXPECT_THAT(create({{"data", {0, 2}}}),
              FailsWith("input 'data': shape (0,2) has an extent of 0"));
  EXPECT_THAT(create({{"data", {}}}), FailsWith("at least one axis"));
  EXPECT_THAT(create({{"data", {1, 2}}, {"w", {4, 1}}}), FailsWith("in the parameter file"));
  EXPECT_THAT(create({{"data", {1, 2}}, {"label", {7}}}), FailsWith("label"));
  EXPECT_THAT(create({{"data", {4'000'000'000, 2}}}), FailsWith("over the limit"));
  EXPECT_THAT(create(OneRow(), 2), FailsWith("GPU"));
  EXPECT_THAT(create(OneRow(), 4), FailsWith("dev_type is 4"));
  setenv("OPREG_PRECISION", "bf16", 1);
  EXPECT_THAT(create(OneRow()), FailsWith("OPREG_PRECISION: the precision is 'bf16'"));
  unsetenv("OPREG_PRECISION");
}

TEST(Create, TakesPinnedAndSharedMemoryForTheCpu) {
  for (const int device : {3, 5}) {
    Client p;
    ASSERT_THAT(p.Create(Linear(), OneRow(), {}, device), Succeeds());
    EXPECT_THAT(p.Predict({1, 1}), ElementsAre(13, 27));
  }
}

TEST(Create, PrefersTheCallersShapeToTheDeclaredOne) {
  Net net;
  net.Output(net.Op("negative", {net.Variable("data", {{"__shape__", "(3,)"}})}));
  EXPECT_THAT(Client(net, {}).Predict({1, 2, 3}), ElementsAre(-1, -2, -3));
  EXPECT_THAT(Client(net, OneRow()).Predict({1, 2}), ElementsAre(-1, -2));
}

TEST(Dtypes, WeightsFollowAnUndeclaredInputToFloat32) {
  for (const DType dtype : {DType::kFloat16, DType::kFloat64}) {
    const Client p(Linear(dtype), OneRow());
    EXPECT_THAT(p.Predict({1, 1}), ElementsAre(13, 27));
    EXPECT_EQ(p.Get().dtype, DType::kFloat32);
  }
}

TEST(Dtypes, DeclaredTensorsMoveAsRawBytes) {
  Client p;
  ASSERT_THAT(p.CreateTyped(Linear(DType::kFloat64), OneRow(), "data", 1), Succeeds());
  const double data[] = {1 + 0x1p-40, 0};
  ASSERT_THAT(MXPredSetInput(p.handle, "data", reinterpret_cast<const float*>(data), 2),
              Succeeds());
  EXPECT_THAT(p.Forward(), ElementsAre(11 + 0x1p-40, 23 + 3 * 0x1p-40));
}

TEST(Dtypes, TheModelsOwnCountsOnlyWhenAskedFor) {
  Net net;
  net.Output(net.Op("negative", {net.Variable("data", {{"__dtype__", "4"}})}));
  for (const auto& [name, expected] : {std::pair{"data", 4}, {"other", 0}}) {
    Client p;
    ASSERT_THAT(p.CreateTyped(net, OneRow(), name, -1), Succeeds());
    int dtype = -1;
    EXPECT_THAT(MXPredGetOutputType(p.handle, 0, &dtype), Succeeds());
    EXPECT_EQ(dtype, expected);
  }
}

TEST(Dtypes, WeightsAreNeverRoundedToIntegers) {
  EXPECT_THAT(Client().CreateTyped(Linear(), OneRow(), "data", 3),
              FailsWith("but uint8 is expected"));
  EXPECT_THAT(Client().CreateTyped(Linear(), OneRow(), "data", 8), FailsWith("dtype 8 of 'data'"));
}

TEST(Outputs, AreChosenByNodeOrByFullNameInKeyOrder) {
  Client p;
  ASSERT_THAT(p.Create(Fused(), TwoPixels(), {"bn", "conv_output", "relu", "bn"}), Succeeds());
  EXPECT_THAT(p.Predict({-1, 2}), ElementsAre(-3.5, 5.5));
  EXPECT_THAT(p.Get(1).elements(), ElementsAre(-2, 4));
  EXPECT_THAT(p.Get(2).elements(), ElementsAre(0, 5.5));
  EXPECT_EQ(p.Get(3), p.Get(0));
  EXPECT_THAT(Client().Create(Fused(), TwoPixels(), {"cnov"}),
              FailsWith("'cnov' (did you mean 'conv'?)"));
  EXPECT_THAT(Client().Create(Fused(), TwoPixels(), {"bn_mean"}), FailsWith("no node or output"));
}

TEST(Outputs, ThatAreNotAskedForNeedNoVariables) {
  Client p;
  ASSERT_THAT(p.Create(Fused(), TwoPixels(), {"conv"}), Succeeds());
  EXPECT_THAT(p.Set("gamma", {1}), FailsWith("no input named 'gamma'"));
}

TEST(Outputs, EachHaveAShapePointerAndWriteOneType) {
  Net net;
  const Net::Entry x = net.Variable("data");
  net.Output(x).Output(net.Op("Cast", {net.Op("transpose", {x})}, {{"dtype", "int32"}}));
  const Client p(net, OneRow());
  uint32_t* shapes[2] = {};
  uint32_t rank = 0;
  for (const uint32_t i : {0, 1})
    ASSERT_THAT(MXPredGetOutputShape(p.handle, i, &shapes[i], &rank), Succeeds());
  EXPECT_THAT(p.Predict({1.5, 2.5}), ElementsAre(1.5, 2.5));
  EXPECT_THAT((std::array{shapes[0][0], shapes[0][1], shapes[1][0], shapes[1][1]}),
              ElementsAre(1, 2, 2, 1));
  int dtypes[2] = {-7, -7};
  EXPECT_THAT(MXPredGetOutputType(p.handle, 1, dtypes), Succeeds());
  EXPECT_THAT(dtypes, ElementsAre(4, -7));
}

TEST(Running, NeedsEveryInputButNoLabel) {
  const Client p(Linear(DType::kFloat32, false), {{"data", {1, 2}}, {"label", {1, 2}}});
  float output[2];
  EXPECT_THAT(MXPredGetOutput(p.handle, 0, output, 2), FailsWith("no forward pass has run"));
  EXPECT_THAT(MXPredForward(p.handle), FailsWith("these inputs were never set: 'data'"));
  EXPECT_THAT(MXGetLastError(), HasSubstr("not in the parameter file and were never set: 'b'"));
  EXPECT_THAT(p.Set("b", {100, 200}), Succeeds());
  EXPECT_THAT(p.Predict({1, 1}), ElementsAre(103, 207));
  EXPECT_THAT(p.Set("label", {0, 0}), Succeeds());
  EXPECT_THAT(p.Forward(), ElementsAre(103, 207));
}

TEST(Running, ChecksSizesAndKeysAndKeepsTheOldValue) {
  const Client p(Fused(), TwoPixels());
  EXPECT_THAT(p.Predict({1, 2}), ElementsAre(2.5, 5.5));
  EXPECT_THAT(p.Set("data", {1, 2, 3}), FailsWith("needs 2 elements, but 3 were given"));
  EXPECT_THAT(p.Set("date", {1, 2}), FailsWith("'date' (did you mean 'data'?)"));
  EXPECT_THAT(p.Set("mean", {0}), FailsWith("auxiliary state"));
  float output[3];
  EXPECT_THAT(MXPredGetOutput(p.handle, 0, output, 3),
              FailsWith("2 elements, but there is room for 3"));
  EXPECT_THAT(p.Forward(), ElementsAre(2.5, 5.5));
}

TEST(Running, AnOutputStaysUntilTheNextForward) {
  Net net;
  net.Output(net.Op("Flatten", {net.Variable("data")}));
  const Client p(net, OneRow());
  p.Predict({1, 2});
  EXPECT_THAT(p.Set("data", {3, 4}), Succeeds());
  EXPECT_THAT(p.Get().elements(), ElementsAre(1, 2));
}

TEST(Running, InPartsIsOneStep) {
  const Client p(Linear(), OneRow());
  EXPECT_THAT(p.Set("data", {1, 1}), Succeeds());
  for (const int step : {0, 1, -1}) {
    int left = 7;
    EXPECT_THAT(MXPredPartialForward(p.handle, step, &left), Succeeds());
    EXPECT_EQ(left, 0);
    EXPECT_THAT(p.Get().elements(), ElementsAre(13, 27));
  }
}

TEST(Weights, ThatAreSetAlwaysTakeEffectAndOnlyInThatHandle) {
  const Client p(Fused(), TwoPixels());
  const Client other(Fused(), TwoPixels());
  p.Predict({1, 2});
  for (const float gamma : {2.0F, 4.0F, 6.0F}) {
    EXPECT_THAT(p.Set("gamma", {gamma}), Succeeds());
    EXPECT_THAT(p.Forward(), ElementsAre(0.5 * gamma + 1, 1.5 * gamma + 1));
  }
  EXPECT_THAT(p.Set("w", {1}), Succeeds());
  EXPECT_THAT(p.Forward(), ElementsAre(1, 4));
  EXPECT_THAT(other.Predict({1, 2}), ElementsAre(2.5, 5.5));
}

TEST(Weights, MayFillAListedInput) {
  Net net;
  net.Output(net.Op("negative", {net.Weight(Tensor::Of({1, 2}, {5, 6}), "data")}));
  const Client p(net, OneRow());
  EXPECT_THAT(p.Forward(), ElementsAre(-5, -6));
  EXPECT_THAT(p.Predict({1, 2}), ElementsAre(-1, -2));
}

TEST(Reshape, InfersTheLabelAndSharesNoBuffers) {
  auto first = std::make_unique<Client>(Linear(), Shapes{{"data", {1, 2}}, {"label", {1, 2}}});
  first->Predict({1, 1});
  Client second;
  ASSERT_THAT(second.ReshapeOf(*first, {{"data", {2, 1, 2}}}), Succeeds());
  EXPECT_THAT(MXPredForward(second.handle), FailsWith("never set: 'data'"));
  EXPECT_THAT(second.Predict({0, 0, 1, 0}), ElementsAre(10, 20, 11, 23));
  EXPECT_THAT(first->Get().elements(), ElementsAre(13, 27));
  first.reset();
  EXPECT_THAT(second.Forward(), ElementsAre(10, 20, 11, 23));
}

TEST(Reshape, InheritsSetWeightsAndInputsOfTheSameSize) {
  for (const int times_set : {1, 2}) {
    const Client first(Linear(DType::kFloat32, false), OneRow());
    for (int i = 0; i < times_set; ++i) {
      EXPECT_THAT(first.Set("w", {1, 0, 0, 1}), Succeeds());
      EXPECT_THAT(first.Set("b", {5, 5}), Succeeds());
    }
    EXPECT_THAT(first.Set("data", {1, 2}), Succeeds());
    Client second;
    ASSERT_THAT(second.ReshapeOf(first, {{"data", {1, 2, 1}}}), Succeeds());
    EXPECT_THAT(second.Forward(), ElementsAre(6, 7));
    EXPECT_THAT(second.Set("b", {0, 0}), Succeeds());
    EXPECT_THAT(second.Predict({3, 4}), ElementsAre(3, 4));
    EXPECT_THAT(first.Forward(), ElementsAre(6, 7));
  }
}

TEST(Reshape, ThatFailsChangesNothing) {
  Client p(Linear(), OneRow());
  p.Predict({1, 1});
  const void* before = p.handle;
  EXPECT_THAT(p.ReshapeOf(p, {{"data", {100, 3}}}), FailsWith("(2,3) is expected"));
  EXPECT_THAT(p.ReshapeOf(p, {}), FailsWith("an input shape is missing"));
  EXPECT_EQ(p.handle, before);
  EXPECT_THAT(p.Forward(), ElementsAre(13, 27));
}

TEST(CreateMultiThread, GivesHandlesWithPrivateInputs) {
  const std::string json = Linear().json();
  const std::string params = Linear().params();
  Shapes s = OneRow();
  PredictorHandle handles[2];
  const auto create = [&](int count) {
    return MXPredCreateMultiThread(json.c_str(), params.data(), params.size(), 1, 0, 1,
                                   s.keys.data(), s.bounds.data(), s.extents.data(), count,
                                   handles);
  };
  EXPECT_THAT(create(0), FailsWith("num_threads must be at least 1"));
  ASSERT_THAT(create(2), Succeeds());
  Client p[2];
  for (const int i : {0, 1}) p[i].handle = handles[i];
  EXPECT_THAT(p[0].Set("data", {1, 0}), Succeeds());
  EXPECT_THAT(p[1].Predict({0, 1}), ElementsAre(12, 24));
  EXPECT_THAT(p[0].Forward(), ElementsAre(11, 23));
}

// Adds "name=first element" to a vector of strings.
void Record(const char* name, NDArrayHandle array, void* records) {
  const uint32_t* extents = nullptr;
  uint32_t rank = 0;
  int dtype = -1;
  ASSERT_THAT(MXNDArrayGetShape(array, &rank, &extents), Succeeds());
  ASSERT_THAT(MXNDArrayGetDType(array, &dtype), Succeeds());
  ASSERT_EQ(dtype, 0);
  std::vector<float> elements(Shape(std::vector<int64_t>(extents, extents + rank)).size());
  EXPECT_THAT(MXNDArraySyncCopyToCPU(array, elements.data(), 99), FailsWith("room for 99"));
  ASSERT_THAT(MXNDArraySyncCopyToCPU(array, elements.data(), elements.size()), Succeeds());
  static_cast<std::vector<std::string>*>(records)->push_back(Str(name, "=", elements[0]));
  EXPECT_THAT(MXNDArrayFree(array), Succeeds());
}

TEST(Monitor, SeesEveryOutputUntilItIsRemoved) {
  const Client p(Fused(), TwoPixels());
  std::vector<std::string> seen;
  ASSERT_THAT(MXPredSetMonitorCallback(p.handle, Record, &seen, false), Succeeds());
  EXPECT_THAT(p.Predict({-1, 2}), ElementsAre(0, 5.5));
  ASSERT_THAT(MXPredSetMonitorCallback(p.handle, nullptr, nullptr, false), Succeeds());
  EXPECT_THAT(p.Forward(), ElementsAre(0, 5.5));
  EXPECT_THAT(seen, ElementsAre("conv_output=-2", "bn_output=-3.5", "bn_mean=1", "bn_var=0.5",
                                "relu_output=0"));
}

TEST(Monitor, SeesInputsFirstOnRequest) {
  const Client p(Linear(), OneRow());
  std::vector<std::string> seen;
  ASSERT_THAT(MXPredSetMonitorCallback(p.handle, Record, &seen, true), Succeeds());
  p.Predict({5, 0});
  EXPECT_THAT(seen, ElementsAre("data=5", "fc_data=5", "w=1", "fc_weight=1", "b=10", "fc_bias=10",
                                "fc_output=15", "loss_data=15", "label=0", "loss_label=0",
                                "loss_output=15"));
}

TEST(Monitor, CannotReenterItsHandle) {
  const Client p(Linear(), OneRow());
  const auto reenter = [](const char* /*name*/, NDArrayHandle array, void* handle) {
    EXPECT_THAT(MXPredForward(handle), FailsWith("a callback must not call back"));
    EXPECT_THAT(MXPredFree(handle), FailsWith("a callback must not call back"));
    EXPECT_THAT(MXNDArrayFree(array), Succeeds());
  };
  ASSERT_THAT(MXPredSetMonitorCallback(p.handle, reenter, p.handle, false), Succeeds());
  EXPECT_THAT(p.Predict({1, 1}), ElementsAre(13, 27));
  EXPECT_THAT(MXGetLastError(), HasSubstr("a callback must not call back"));
}

TEST(Handles, ThatAreNullFreedMadeUpOrOfAnotherKindAreErrors) {
  void* freed = Client(Linear(), OneRow()).handle;
  const Client successor(Linear(), OneRow());  // It takes the slot that was freed.
  float number = 0;
  uint32_t* extents = nullptr;
  uint32_t rank = 0;
  int integer = 0;
  void* out = nullptr;
  for (void* handle : {out, freed, static_cast<void*>(&number)}) {
    const char* cause = handle == nullptr ? "is NULL" : "freed, or never created";
    EXPECT_THAT(MXPredSetInput(handle, "data", &number, 1), FailsWith(cause));
    EXPECT_THAT(MXPredForward(handle), FailsWith(cause));
    EXPECT_THAT(MXPredPartialForward(handle, 0, &integer), FailsWith(cause));
    EXPECT_THAT(MXPredGetOutput(handle, 0, &number, 1), FailsWith(cause));
    EXPECT_THAT(MXPredGetOutputShape(handle, 0, &extents, &rank), FailsWith(cause));
    EXPECT_THAT(MXPredGetOutputType(handle, 0, &integer), FailsWith(cause));
    EXPECT_THAT(MXPredSetMonitorCallback(handle, nullptr, nullptr, false), FailsWith(cause));
    EXPECT_THAT(MXPredReshape(0, nullptr, nullptr, nullptr, handle, &out), FailsWith(cause));
    EXPECT_EQ(MXPredFree(handle), handle == nullptr ? 0 : -1);
  }
  EXPECT_THAT(MXNDListFree(successor.handle), FailsWith("not that of a list"));
  EXPECT_THAT(successor.Predict({1, 1}), ElementsAre(13, 27));
}

TEST(Arguments, ThatAreNullAreNamed) {
  const Client p(Linear(), OneRow());
  const float data[2] = {};
  void* out = nullptr;
  EXPECT_THAT(MXPredSetInput(p.handle, nullptr, data, 2), FailsWith("'key' is NULL"));
  EXPECT_THAT(MXPredSetInput(p.handle, "data", nullptr, 2), FailsWith("'data' is NULL"));
  EXPECT_THAT(MXPredCreate(nullptr, "", 0, 1, 0, 0, nullptr, nullptr, nullptr, &out),
              FailsWith("'symbol_json_str' is NULL"));
  EXPECT_THAT(MXPredCreate("{}", nullptr, 9, 1, 0, 0, nullptr, nullptr, nullptr, &out),
              FailsWith("'param_bytes' is NULL"));
  EXPECT_THAT(MXPredCreate("{}", "", 0, 1, 0, 1, nullptr, nullptr, nullptr, &out),
              FailsWith("'input_keys' is NULL"));
  EXPECT_THAT(MXPredCreate("{}", "", 0, 1, 0, 0, nullptr, nullptr, nullptr, nullptr),
              FailsWith("'out' is NULL"));
}

TEST(NDList, GivesFloatsAndPointersThatLast) {
  const std::string file = WriteArrays({{"a", Tensor::Of({2}, {1.5, -2}, DType::kFloat64)},
                                        {"arg:b", Tensor::Of({1, 1}, {200}, DType::kUint8)}});
  NDListHandle list = nullptr;
  uint32_t length = 0;
  ASSERT_THAT(MXNDListCreate(file.data(), file.size(), &list, &length), Succeeds());
  ASSERT_EQ(length, 2);
  const char* keys[2] = {};
  const float* data[2] = {};
  const uint32_t* shapes[2] = {};
  uint32_t ranks[2] = {};
  for (const uint32_t i : {0, 1}) {
    ASSERT_THAT(MXNDListGet(list, i, &keys[i], &data[i], &shapes[i], &ranks[i]), Succeeds());
  }
  EXPECT_EQ(Str(keys[0], " ", ranks[0], " ", shapes[0][0], " ", data[0][0], " ", data[0][1]),
            "a 1 2 1.5 -2");
  EXPECT_EQ(Str(keys[1], " ", ranks[1], " ", shapes[1][0], " ", data[1][0]), "arg:b 2 1 200");
  EXPECT_THAT(MXNDListGet(list, 2, keys, data, shapes, ranks),
              FailsWith("index 2 is out of range"));
  EXPECT_THAT(MXNDListFree(list), Succeeds());
  EXPECT_THAT(MXNDListCreate(file.data(), 30, &list, &length), FailsWith("truncated"));
  EXPECT_EQ(list, nullptr);
  EXPECT_THAT(MXNDListFree(list), Succeeds());
}

TEST(Process, AnswersAsMxnetDoesAndWorksAfterShutdown) {
  int number = -1;
  EXPECT_THAT(MXGetVersion(&number), Succeeds());
  EXPECT_EQ(number, 10901);
  EXPECT_THAT(MXGetGPUCount(&number), Succeeds());
  EXPECT_EQ(number, 0);
  uint32_t count = 0;
  const char** listed = nullptr;
  ASSERT_THAT(MXListAllOpNames(&count, &listed), Succeeds());
  const std::vector<std::string> names(listed, listed + count);
  EXPECT_TRUE(std::is_sorted(names.begin(), names.end()));
  EXPECT_THAT(names, testing::IsSupersetOf({"Convolution", "elemwise_add", "_Plus"}));
  EXPECT_THAT((std::array{MXSetNumOMPThreads(-1), MXNDArrayWaitAll(), MXNotifyShutdown()}),
              testing::Each(0));
  EXPECT_THAT(Client(Linear(), OneRow()).Predict({1, 1}), ElementsAre(13, 27));
}

}  // namespace
}  // namespace opreg::test
