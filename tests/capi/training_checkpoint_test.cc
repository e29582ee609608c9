// Models with heads that inference cannot compute.
#include "capi/client.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;

int ReadOutput(const Client& predictor, uint32_t index) {
  float elements[2];
  return MXPredGetOutput(predictor.handle, index, elements, 2);
}

// Output 0 is `op` of the features and "label", and output 1 is the features, which are -data.
Net TwoHeads(const std::string& op, const AttrDict& attrs = {}) {
  Net net;
  const Net::Entry features = net.Op("negative", {net.Variable("data")}, {}, "features");
  return net.Output(net.Op(op, {features, net.Variable("label")}, attrs, "loss")).Output(features);
}

TEST(TrainingCheckpoint, OnlyTheOutputThatReadsAnUnsetVariableFails) {
  for (const Shapes& shapes : {Shapes{{"data", {2}}}, Shapes{{"data", {2}}, {"label", {2}}}}) {
    const Client predictor(TwoHeads("elemwise_add"), shapes);
    EXPECT_THAT(MXPredForward(predictor.handle), FailsWith("never set: 'data'"));
    ASSERT_THAT(predictor.Set("data", {1, 2}), Succeeds());
    ASSERT_THAT(MXPredForward(predictor.handle), Succeeds());
    EXPECT_THAT(predictor.Get(1).elements(), ElementsAre(-1, -2));
    EXPECT_THAT(ReadOutput(predictor, 0), FailsWith("depends on 'label', which was never set"));
    uint32_t* extents = nullptr;
    uint32_t rank = 0;
    EXPECT_THAT(MXPredGetOutputShape(predictor.handle, 0, &extents, &rank), Succeeds());

    ASSERT_THAT(predictor.Set("label", {10, 20}), Succeeds());
    EXPECT_THAT(ReadOutput(predictor, 0), FailsWith("'label'"));
    EXPECT_THAT(predictor.Forward(), ElementsAre(9, 18));
  }
}

TEST(TrainingCheckpoint, OnlyTheOutputThatNeedsAnUnknownShapeFails) {
  const Client predictor(TwoHeads("broadcast_add"), {{"data", {2}}});
  ASSERT_THAT(predictor.Set("data", {1, 2}), Succeeds());
  ASSERT_THAT(MXPredForward(predictor.handle), Succeeds());
  EXPECT_THAT(predictor.Get(1).elements(), ElementsAre(-1, -2));
  EXPECT_THAT(ReadOutput(predictor, 0), FailsWith("'label', whose shape was not given"));
  EXPECT_THAT(Client().Create(TwoHeads("broadcast_add"), {{"data", {2}}, {"lable", {2}}}),
              FailsWith("'lable'"));
}

TEST(TrainingCheckpoint, AnUnsupportedNodeMattersOnlyToTheOutputsThatNeedIt) {
  const std::pair<Net, const char*> cases[] = {{TwoHeads("MarginLoss"), "MarginLoss"},
                                               {TwoHeads("Custom", {{"op_type", "ohem"}}), "ohem"},
                                               {TwoHeads("dot", {{"margin", "1"}}), "margin"}};
  for (const auto& [net, cause] : cases) {
    const Client predictor(net, {{"data", {2}}, {"label", {2}}});
    ASSERT_THAT(predictor.Set("data", {1, 2}), Succeeds());
    ASSERT_THAT(predictor.Set("label", {0, 0}), Succeeds());
    ASSERT_THAT(MXPredForward(predictor.handle), Succeeds());
    EXPECT_THAT(predictor.Get(1).elements(), ElementsAre(-1, -2));
    EXPECT_THAT(ReadOutput(predictor, 0), FailsWith(cause));

    Client partial;
    EXPECT_THAT(partial.Create(net, {{"data", {2}}}, {"features", "loss"}), FailsWith(cause));
    ASSERT_THAT(partial.Create(net, {{"data", {2}}}, {"features"}), Succeeds());
    EXPECT_THAT(partial.Predict({3, 4}), ElementsAre(-3, -4));
  }
}

TEST(TrainingCheckpoint, TheBatchSizeOfTrainingBindsOnlyTheLoss) {
  for (const bool is_reshaped : {false, true}) {
    Net net;
    const Net::Entry features = net.Op("negative", {net.Variable("data")});
    const Net::Entry label = is_reshaped
                                 ? net.Op("Reshape", {net.Variable("label")}, {{"shape", "(8, 2)"}})
                                 : net.Variable("label", {{"__shape__", "(8, 2)"}});
    net.Output(net.Op("LinearRegressionOutput", {features, label}));
    net.Output(net.Op("elemwise_sub", {features, label}));
    const Client predictor(net, {{"data", {1, 2}}});
    EXPECT_THAT(predictor.Predict({1, 2}), ElementsAre(-1, -2));
    EXPECT_THAT(ReadOutput(predictor, 1), FailsWith("'label'"));
  }
}

// As in SSD, whose class probabilities come from a loss head.
TEST(TrainingCheckpoint, ALossHeadNeedsNothingOfWhatComputesItsLabel) {
  for (const char* target : {"broadcast_add", "TargetOfTraining"}) {
    Net net;
    const Net::Entry data = net.Variable("data");
    const Net::Entry label = net.Op(target, {data, net.Variable("boxes")});
    const Client predictor(net.Output(net.Op("LinearRegressionOutput", {data, label})),
                           {{"data", {1, 2}}});
    EXPECT_THAT(predictor.Predict({1, 2}), ElementsAre(1, 2));
  }
}

TEST(TrainingCheckpoint, AMonitorDoesNotSetWhatIsUnset) {
  Net net = TwoHeads("elemwise_add");
  net.Output(net.Op("zeros_like", {net.Variable("label")}));
  const Client predictor(net, {{"data", {2}}});
  const PredMonitorCallback drop = [](const char*, NDArrayHandle array, void*) {
    MXNDArrayFree(array);
  };
  ASSERT_THAT(predictor.Set("data", {1, 2}), Succeeds());
  for (const PredMonitorCallback monitor : {drop, PredMonitorCallback()}) {
    ASSERT_THAT(MXPredSetMonitorCallback(predictor.handle, monitor, nullptr, true), Succeeds());
    ASSERT_THAT(MXPredForward(predictor.handle), Succeeds());
    EXPECT_THAT(predictor.Get(2).elements(), ElementsAre(0, 0));
    EXPECT_THAT(ReadOutput(predictor, 0), FailsWith("'label'"));
  }
}

TEST(TrainingCheckpoint, AFixedGammaNeedNotBeInTheFile) {
  for (const bool is_fixed : {true, false}) {
    Net net;
    const auto one = [&] { return net.Weight(Tensor::Of({1}, {1})); };
    net.Output(net.Op("BatchNorm",
                      {net.Variable("data"), net.Variable("gamma"), one(), one(), one()},
                      {{"eps", "0"}, {"fix_gamma", is_fixed ? "1" : "0"}}));
    const Client predictor(net, {{"data", {2, 1}}});
    ASSERT_THAT(predictor.Set("data", {5, 7}), Succeeds());
    if (is_fixed) {
      EXPECT_THAT(predictor.Forward(), ElementsAre(5, 7));
    } else {
      EXPECT_THAT(MXPredForward(predictor.handle), FailsWith("'gamma'"));
    }
  }
}

}  // namespace
}  // namespace opreg::test
