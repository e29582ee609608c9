// Loops, branches, and shapes that depend on the data.
#include <gmock/gmock.h>

#include "base/text.h"
#include "capi/predictor.h"
#include "opreg/c_predict_api.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The JSON of `net`, with subgraphs for its node "control".
std::string WithSubgraphs(const Net& net, const std::vector<Net>& subgraphs) {
  std::vector<std::string> texts;
  texts.reserve(subgraphs.size());
  for (const Net& subgraph : subgraphs) texts.push_back(subgraph.json());
  std::string json = net.json();
  return json.insert(json.find(R"("name": "control")"),
                     Str(R"("subgraphs": [)", Join(texts), "],"));
}

std::vector<Tensor> RunBothWays(const Net& net, const std::vector<Net>& subgraphs) {
  const std::string json = WithSubgraphs(net, subgraphs);
  std::vector<Tensor> outputs = RunModel(json, net.params(), net.inputs());
  EXPECT_EQ(outputs, RunModel(json, net.params(), net.inputs(), Mode::kPortable));
  return outputs;
}

Net Unary(const std::string& op, const AttrDict& attrs = {}) {
  Net net;
  return net.Output(net.Op(op, {net.Variable("x")}, attrs));
}

Net Doubling() {
  Net net;
  const auto x = net.Variable("x");
  return net.Output(net.Op("Concat", {x, x}, {{"num_args", "2"}, {"dim", "0"}}));
}

AttrDict Foreach(int inputs, int outputs, const char* states, const char* others = "[]") {
  return {{"num_args", Str(inputs + 1)}, {"num_outputs", Str(outputs)}, {"num_out_data", "1"},
          {"in_data_locs", "[0]"},       {"in_state_locs", states},     {"remain_locs", others}};
}

TEST(CachedOp, MayHoldShapesThatDependOnTheData) {
  Net body;
  const auto x = body.Variable("x");
  body.Output(body.Op("_contrib_boolean_mask", {x, x})).Output(x);
  Net net;
  const Tensor data = Tensor::Of({3}, {1, 0, 3});
  const auto call = net.Op("_CachedOpThreadSafe", {net.Input("data", data)}, {}, "control");
  net.Output(net.Op("negative", {call})).Output(call[1]);
  EXPECT_THAT(RunBothWays(net, {body}), ElementsAre(Tensor::Of({2}, {-1, -3}), data));
  EXPECT_THAT(ErrorOf([&] { net.Run(); }), HasSubstr("it needs 1 subgraphs, but has 0"));
}

TEST(Foreach, StatesMayChangePlaces) {
  Net body;
  const auto row = body.Variable("row");
  const auto a = body.Variable("a");
  body.Output(body.Op("elemwise_add", {row, a})).Output(body.Variable("b")).Output(a);

  Net net;
  const auto loop = net.Op("_foreach",
                           {net.Input("x", Tensor::Of({3}, {1, 2, 3})),
                            net.Weight(Tensor::Of({1}, {10})), net.Weight(Tensor::Of({1}, {20}))},
                           Foreach(3, 3, "[1, 2]"), "control");
  net.Output(loop).Output(loop[1]).Output(loop[2]);
  EXPECT_THAT(RunBothWays(net, {body}), ElementsAre(Tensor::Of({3, 1}, {11, 22, 13}),
                                                    Tensor::Of({1}, {20}), Tensor::Of({1}, {10})));
}

TEST(Foreach, InfersAStateThroughItsBodyAndConvertsWeights) {
  Net body;
  const auto row = body.Variable("row");
  const auto sum = body.Op("elemwise_add", {row, body.Variable("state")});
  const auto next =
      body.Op("FullyConnected", {sum, body.Variable("w")}, {{"num_hidden", "2"}, {"no_bias", "1"}});
  body.Output(next).Output(next);

  Net net;
  const auto loop = net.Op("_foreach",
                           {net.Input("x", Tensor::Of({2, 1, 2}, {1, 2, 3, 4})),
                            net.Op("_zeros", {}, {{"shape", "(0, 2)"}}),
                            net.Weight(Tensor::Of({2, 2}, {0, 1, 2, 0}, DType::kFloat16))},
                           Foreach(3, 2, "[1]", "[2]"), "control");
  EXPECT_THAT(RunBothWays(net.Output(loop), {body}),
              ElementsAre(Tensor::Of({2, 1, 2}, {2, 2, 6, 10})));
}

TEST(Foreach, RefusesWhatDoesNotFitItsBody) {
  const auto refusal = [](const AttrDict& changes, const std::vector<Net>& subgraphs) {
    AttrDict attrs = Foreach(1, 1, "[]");
    for (const auto& [key, text] : changes) attrs[key] = text;
    Net net;
    net.Output(net.Op("_foreach", {net.Input("x", Tensor::Random({2, 2}, 1))}, attrs, "control"));
    return ErrorOf([&] { RunBothWays(net, subgraphs); });
  };
  const Net body = Unary("relu");
  EXPECT_EQ(refusal({}, {body}), "no error");
  EXPECT_THAT(refusal({}, {}), HasSubstr("needs 1 subgraphs"));
  EXPECT_THAT(refusal({{"in_data_locs", "[1]"}}, {body}), HasSubstr("each input of the body once"));
  EXPECT_THAT(refusal({{"num_out_data", "2"}}, {body}), HasSubstr("2 per step"));
  EXPECT_THAT(refusal({{"num_out_data", "2"}, {"num_outputs", "2"}}, {body}),
              HasSubstr("body has 1 outputs"));
  EXPECT_THAT(refusal({}, {Unary("Reshape", {{"shape", "(3)"}})}), HasSubstr("(Reshape)"));
}

Net While(const Tensor& start, int stacked) {
  Net net;
  const auto loop = net.Op("_while_loop", {net.Input("x", start)},
                           {{"num_args", "3"},
                            {"num_outputs", Str(stacked + 1)},
                            {"num_out_data", Str(stacked)},
                            {"max_iterations", "3"},
                            {"cond_input_locs", "[0]"},
                            {"func_input_locs", "[0]"},
                            {"func_var_locs", "[0]"}},
                           "control");
  return net.Output(loop).Output(loop[stacked]);
}

TEST(WhileLoop, OfMxnet2CountsOnlyItsInputsAsArguments) {
  const auto run = [](const char* op, const char* num_args) {
    Net net;
    net.Output(net.Op(op, {net.Input("x", Tensor::Of({1}, {5}))},
                      {{"num_args", num_args},
                       {"num_outputs", "1"},
                       {"num_out_data", "0"},
                       {"max_iterations", "3"},
                       {"cond_input_locs", "[0]"},
                       {"func_input_locs", "[0]"},
                       {"func_var_locs", "[0]"}},
                      "control"));
    return RunBothWays(net, {Unary("relu"), Unary("_minus_scalar")})[0];
  };
  EXPECT_EQ(run("_while_loop", "3"), Tensor::Of({1}, {2}));
  EXPECT_EQ(run("_npx_while_loop", "1"), Tensor::Of({1}, {2}));
}

TEST(WhileLoop, StopsAtItsConditionOrItsLimitAndZeroesTheRest) {
  Net body;
  const auto x = body.Variable("x");
  body.Output(x).Output(body.Op("_minus_scalar", {x}, {{"scalar", "1"}}));
  const auto count_down = [&](double start) {
    return RunBothWays(While(Tensor::Of({1}, {start}), 1), {Unary("relu"), body});
  };
  EXPECT_THAT(count_down(-4), ElementsAre(Tensor::Of({3, 1}, {0, 0, 0}), Tensor::Of({1}, {-4})));
  EXPECT_THAT(count_down(2), ElementsAre(Tensor::Of({3, 1}, {2, 1, 0}), Tensor::Of({1}, {0})));
  EXPECT_THAT(count_down(9), ElementsAre(Tensor::Of({3, 1}, {9, 8, 7}), Tensor::Of({1}, {6})));
}

TEST(WhileLoop, RefusesAGrowingStateAndALongCondition) {
  const Net net = While(Tensor::Of({2}, {1, 2}), 0);
  EXPECT_THAT(ErrorOf([&] { RunBothWays(net, {Unary("sum"), Doubling()}); }), HasSubstr("(4)"));
  EXPECT_THAT(ErrorOf([&] {
                RunBothWays(net, {Unary("relu"), Unary("relu")});
              }),
              HasSubstr("must be one number"));
}

Net::Entry Cond(Net& net, double flag) {
  return net.Op(
      "_cond",
      {net.Input("flag", Tensor::Of({1}, {flag})), net.Input("x", Tensor::Of({2}, {1, 2}))},
      {{"num_args", "5"},
       {"num_outputs", "1"},
       {"cond_input_locs", "[0]"},
       {"then_input_locs", "[1]"},
       {"else_input_locs", "[1]"}},
      "control");
}

TEST(Cond, BranchesMayDifferInShape) {
  const auto run = [](double flag) {
    Net net;
    net.Output(net.Op("_mul_scalar", {Cond(net, flag)}, {{"scalar", "2"}}));
    return RunBothWays(net, {Unary("_copy"), Doubling(), Unary("negative")});
  };
  EXPECT_THAT(run(1), ElementsAre(Tensor::Of({4}, {2, 4, 2, 4})));
  EXPECT_THAT(run(0), ElementsAre(Tensor::Of({2}, {-2, -4})));
}

TEST(Cond, ABranchThatItsUsersCannotTakeFailsOnlyWhenTaken) {
  const auto run = [](double flag) {
    Net net;
    net.Output(net.Op("elemwise_add", {Cond(net, flag), net.Weight(Tensor::Of({2}, {5, 5}))}));
    return RunBothWays(net, {Unary("_copy"), Doubling(), Unary("negative")});
  };
  EXPECT_THAT(run(0), ElementsAre(Tensor::Of({2}, {4, 3})));
  EXPECT_THAT(ErrorOf([&] { run(1); }), HasSubstr("the branch that was taken gives float32(4)"));
}

void Set(Predictor& predictor, const char* name, const std::vector<float>& elements) {
  predictor.SetInput(name, elements.data(), std::ssize(elements));
}

TEST(BooleanMask, WhatFollowsItIsCompiledForEachShape) {
  Net net;
  const auto x = net.Input("x", Tensor::Of({3, 2}, {1, 2, 3, 4, 5, 6}));
  const auto kept =
      net.Op("_contrib_boolean_mask", {x, net.Input("keep", Tensor::Of({3}, {1, 1, 1}))});
  const auto weight =
      net.Op("transpose", {net.Weight(Tensor::Of({2, 1}, {1, 10}, DType::kFloat16))});
  const auto scores =
      net.Op("FullyConnected", {kept, weight}, {{"num_hidden", "1"}, {"no_bias", "1"}});
  net.Output(net.Op("LinearRegressionOutput", {scores, net.Variable("label")}))
      .Output(net.Op("sum", {x}));
  for (const Mode mode : {Mode::kOptimized, Mode::kPortable}) {
    Predictor predictor = net.MakePredictor(mode);
    EXPECT_EQ(predictor.Describe(0).shape(), Shape({kUnknownExtent, 1}));
    const Tensor total = Tensor::Of({1}, {21});
    EXPECT_THAT(Forward(predictor), ElementsAre(Tensor::Of({3, 1}, {21, 43, 65}), total));
    Set(predictor, "keep", {0, 0, 0});
    EXPECT_THAT(Forward(predictor), ElementsAre(Tensor::Of({0, 1}, {}), total));
    Set(predictor, "keep", {0, -0.5, 0});
    EXPECT_THAT(Forward(predictor), ElementsAre(Tensor::Of({1, 1}, {43}), total));
    Set(predictor, "keep", {0, 0, 2});
    EXPECT_THAT(Forward(predictor), ElementsAre(Tensor::Of({1, 1}, {65}), total));
  }
}

TEST(BooleanMask, MayFollowAnotherMoreOftenThanTheCacheHolds) {
  constexpr int kSize = LoadedModel::kIdleSegments.objects;
  Net net;
  const auto x = net.Input("x", Tensor::Random({kSize}, 1));
  const auto nonzero = net.Op("_contrib_boolean_mask", {x, x});
  net.Output(net.Op("_contrib_boolean_mask", {nonzero, net.Op("relu", {nonzero})}));
  Predictor predictor = net.MakePredictor();
  std::vector<float> elements(kSize);
  std::vector<double> positive;
  for (int i = 0; i < kSize; ++i) {
    elements[i] = static_cast<float>(i % 3 == 0 ? -1 : i);
    if (i % 3 != 0) positive.push_back(i);
    Set(predictor, "x", elements);
    ASSERT_THAT(Forward(predictor), ElementsAre(Tensor::Of({std::ssize(positive)}, positive)));
  }
}

TEST(BooleanMask, ChecksACountThatItsUsersImply) {
  Net net;
  const auto x = net.Input("x", Tensor::Of({3}, {1, 0, 2}));
  net.Output(net.Op("elemwise_add", {net.Op("_contrib_boolean_mask", {x, x}),
                                     net.Weight(Tensor::Of({2}, {5, 5}))}));
  Predictor predictor = net.MakePredictor();
  EXPECT_THAT(Forward(predictor), ElementsAre(Tensor::Of({2}, {6, 7})));
  Set(predictor, "x", {1, 1, 1});
  EXPECT_THAT(ErrorOf([&] { predictor.Forward(); }), HasSubstr("3 elements are not zero"));
}

TEST(BooleanMask, ThePredictApiKnowsItsShapeAfterForward) {
  Net net;
  const auto x = net.Variable("x");
  net.Output(net.Op("_contrib_boolean_mask", {x, x}));
  const char* key = "x";
  const uint32_t bounds[] = {0, 1};
  const uint32_t size = 3;
  const std::string params = net.params();
  PredictorHandle handle = nullptr;
  ASSERT_EQ(MXPredCreate(net.json().c_str(), params.data(), static_cast<int>(params.size()), 1, 0,
                         1, &key, bounds, &size, &handle),
            0);
  uint32_t* shape = nullptr;
  uint32_t rank = 0;
  EXPECT_EQ(MXPredGetOutputShape(handle, 0, &shape, &rank), -1);
  EXPECT_THAT(MXGetLastError(), HasSubstr("depends on the data"));
  int dtype = -1;
  EXPECT_EQ(MXPredGetOutputType(handle, 0, &dtype), 0);
  EXPECT_EQ(dtype, 0);

  const float input[] = {4, 0, 5};
  float output[2] = {};
  EXPECT_EQ(MXPredSetInput(handle, key, input, 3), 0);
  EXPECT_EQ(MXPredForward(handle), 0);
  ASSERT_EQ(MXPredGetOutputShape(handle, 0, &shape, &rank), 0);
  EXPECT_THAT(std::vector(shape, shape + rank), ElementsAre(2));
  EXPECT_EQ(MXPredGetOutput(handle, 0, output, 2), 0);
  EXPECT_THAT(output, ElementsAre(4, 5));
  MXPredFree(handle);
}

TEST(Nonzero, GivesCoordinates) {
  EXPECT_EQ(RunOp("_npx_nonzero", {Tensor::Of({2, 2}, {0, 1, 2, 0})}),
            Tensor::Of({2, 2}, {0, 1, 1, 0}, DType::kInt64));
}

}  // namespace
}  // namespace opreg::test
