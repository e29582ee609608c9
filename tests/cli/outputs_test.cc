// What `opreg run` takes the outputs of a model for.
#include <gmock/gmock.h>

#include <cmath>

#include "cli/fixture.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// From (x0, x1) to (x0, x1, x0 + x1).
Net::Entry Dense(Net& net, Net::Entry x, const std::string& name = "dense") {
  return net.Op("FullyConnected", {x, net.Weight(Tensor::Of({3, 2}, {1, 0, 0, 1, 1, 1}))},
                {{"num_hidden", "3"}, {"no_bias", "1"}}, name);
}

Net DenseThen(const std::string& op, const AttrDict& attrs = {}) {
  Net net;
  std::vector inputs = {Dense(net, net.Variable("data"))};
  if (op.ends_with("Output")) inputs.push_back(net.Variable("label"));
  return net.Output(net.Op(op, inputs, attrs));
}

Net Suppression(const AttrDict& attrs) {
  Net net;
  return net.Output(net.Op("_contrib_box_nms", {net.Variable("data")}, attrs));
}

const double kSoftmaxOfThree = 1 / (1 + std::exp(-1) + std::exp(-2));

class Outputs : public Cli {
 protected:
  // The second row is suppressed by the third, and the second item has nothing.
  Outputs() {
    Write("rows.npy", Npy("(2, 3, 6)", {0, 0.5,  50, 60, 70, 80, 1, 0.25, 10, 20, 30, 41,
                                        1, 0.75, 10, 20, 30, 40, 0, 0,    0,  0,  0,  0,
                                        0, 0,    0,  0,  0,  0,  0, 0,    0,  0,  0,  0}));
    Write("two", "cat\ndog\n");
    Write("three", "a\nb\nc\n");
  }

  Json Of(const Net& net, const std::string& arguments, int output = 0) {
    Save("net", net);
    return RunOnce("net " + arguments).Get("outputs").items.at(output);
  }
  std::vector<Json> Top(const Net& net, const std::string& arguments = "x.npy", int output = 0) {
    const Json top = Of(net, arguments, output).Get("top");
    return top.items.empty() ? top.items : top.items[0].items;
  }
  double Probability(const Net& net, const std::string& arguments = "x.npy", int output = 0) {
    return Number(Top(net, arguments, output).at(0).Get("probability"));
  }
  // Each as "class score box label".
  static std::vector<std::string> Detections(const Json& output, int item = 0) {
    std::vector<std::string> lines;
    for (const Json& found : output.Get("detections").items.at(item).items) {
      const auto text = [&](const char* key) {
        return found.Get(key).kind == Json::kNull ? "null" : found.Get(key).text;
      };
      std::string line = Str(text("class"), " ", Number(found.Get("score")));
      for (const Json& coordinate : found.Get("box").items) line += Str(" ", Number(coordinate));
      lines.push_back(Str(line, " ", text("label")));
    }
    return lines;
  }
};

TEST_F(Outputs, AClassifierGetsOneSoftmax) {
  for (const std::string op : {"Flatten", "Dropout", "softmax", "log_softmax", "SoftmaxOutput"}) {
    EXPECT_NEAR(Probability(DenseThen(op)), kSoftmaxOfThree, 1e-6) << op;
  }
  EXPECT_NEAR(Probability(DenseThen("softmax"), "x.npy --output dense"), kSoftmaxOfThree, 1e-6);
  // These logits happen to add up to 1.
  Write("x.npy", Npy("(1, 2)", {0.25, 0.25}));
  EXPECT_NEAR(Probability(Classifier()), 1 / (1 + 2 * std::exp(-0.25)), 1e-6);
}

TEST_F(Outputs, AnAveragedConvolutionClassifiesIfItIsPointwise) {
  const auto averaged = [](int side) {
    Net net;
    auto x = net.Op("Convolution",
                    {net.Variable("data"), net.Weight(Tensor::Random({4, 3, side, side}, 1))},
                    {{"kernel", Str(Shape{side, side})}, {"num_filter", "4"}, {"no_bias", "1"}});
    x = net.Op("Activation", {x}, {{"act_type", "relu"}});
    return net.Output(net.Op("Pooling", {x}, {{"pool_type", "avg"}, {"global_pool", "1"}}));
  };
  EXPECT_EQ(Top(averaged(1), "--size 8").size(), 4);
  EXPECT_THAT(Top(averaged(3), "--size 8"), IsEmpty());
}

TEST_F(Outputs, FeaturesAndRegressionsAreNoClasses) {
  for (const std::string op :
       {"relu", "tanh", "sigmoid", "L2Normalization", "LinearRegressionOutput",
        "MAERegressionOutput", "LogisticRegressionOutput"}) {
    EXPECT_THAT(Top(DenseThen(op)), IsEmpty()) << op;
    EXPECT_THAT(Top(DenseThen(op), "x.npy --output dense"), IsEmpty()) << op;
  }
  for (const std::string name : {"face_embedding", "bbox_pred", "net0_regressor0_fwd"}) {
    Net net;
    EXPECT_THAT(Top(net.Output(Dense(net, net.Variable("data"), name))), IsEmpty()) << name;
  }
  EXPECT_THAT(Opreg("run net x.npy --repeat 1").out,
              AllOf(HasSubstr("min 1, mean 2, max 3"), Not(HasSubstr("probability"))));
}

TEST_F(Outputs, FeaturesBesideTheirLogitsAreNoClasses) {
  Net net;
  const auto features = Dense(net, net.Variable("data"));
  net.Output(features).Output(net.Op("FullyConnected",
                                     {features, net.Weight(Tensor::Random({4, 3}, 1))},
                                     {{"num_hidden", "4"}, {"no_bias", "1"}}));
  EXPECT_THAT(Top(net, "x.npy", 0), IsEmpty());
  EXPECT_EQ(Top(net, "x.npy", 1).size(), 4);
}

TEST_F(Outputs, StepsAndPixelsAreNoClasses) {
  Net series;
  series.Output(series.Op("FullyConnected",
                          {series.Variable("data"), series.Weight(Tensor::Random({1, 2}, 1))},
                          {{"num_hidden", "1"}, {"no_bias", "1"}, {"flatten", "0"}}));
  EXPECT_THAT(Top(series, "--shape 1,7,2"), IsEmpty());
  Net map;
  map.Output(map.Op("softmax", {map.Variable("data")}, {{"axis", "1"}}));
  EXPECT_THAT(Top(map, "--shape 1,3,4,4"), IsEmpty());
  EXPECT_THAT(Top(map, "--shape 1,1,1,4"), IsEmpty());
}

TEST_F(Outputs, LabelsRankAnyScoresButASigmoidOrARegressionGetsNoSoftmax) {
  const std::string arguments = "x.npy --labels three";
  EXPECT_NEAR(Probability(DenseThen("relu"), arguments), kSoftmaxOfThree, 1e-6);
  EXPECT_NEAR(Probability(DenseThen("Activation", {{"act_type", "sigmoid"}}), arguments),
              1 / (1 + std::exp(-3)), 1e-6);
  const Json best = Top(DenseThen("LinearRegressionOutput"), arguments).at(0);
  EXPECT_EQ(best.Get("label").text, "c");
  EXPECT_EQ(best.Get("probability").kind, Json::kNull);
}

TEST_F(Outputs, SuppressedRowsAreATableOfDetections) {
  const Json output = Of(Suppression({{"id_index", "0"}}), "rows.npy --labels two");
  EXPECT_THAT(Detections(output), ElementsAre("1 0.75 10 20 30 40 dog", "0 0.5 50 60 70 80 cat"));
  EXPECT_THAT(Detections(output, 1), IsEmpty());
  EXPECT_THAT(Opreg("run net rows.npy --labels two --top 1 --repeat 1").out,
              HasSubstr("  item  class   score  left  top  right  bottom\n"
                        "     0      1  0.7500    10   20     30      40  dog\n"
                        "  and 1 more detection\n"));
  Write("one", "cat\n");
  EXPECT_THAT(Failure("run net rows.npy --labels one"), HasSubstr("has 1 label, but"));
}

TEST_F(Outputs, RowsHaveTheColumnsAndTheFormatThatTheirSuppressionNames) {
  const Net net = Suppression({{"coord_start", "0"},
                               {"score_index", "4"},
                               {"in_format", "center"},
                               {"out_format", "center"}});
  Write("row.npy", Npy("(1, 5)", {10, 20, 4, 6, 0.5}));
  EXPECT_THAT(Detections(Of(net, "row.npy")), ElementsAre("null 0.5 8 17 12 23 null"));
  Write("row.npy", Npy("(1, 5)", {10, 20, 4, 6, 0}));
  EXPECT_THAT(Opreg("run net row.npy --repeat 1").out, HasSubstr("no detections"));
}

TEST_F(Outputs, MultiBoxDetectionGivesDetections) {
  Net net;
  net.Output(net.Op("_contrib_MultiBoxDetection",
                    {net.Variable("data"), net.Weight(Tensor::Of({1, 4}, {0, 0, 0, 0})),
                     net.Weight(Tensor::Of({1, 1, 4}, {0.25, 0.25, 0.5, 0.75}))}));
  Write("scores.npy", Npy("(1, 3, 1)", {0, 0.25, 0.75}));
  Write("synset.txt", "cat\ndog\n");
  const Json output = Of(net, "scores.npy");
  EXPECT_THAT(Detections(output), ElementsAre("1 0.75 0.25 0.25 0.5 0.75 dog"));
  EXPECT_THAT(output.Get("top").items, IsEmpty());
}

TEST_F(Outputs, IdsScoresAndBoxesMakeOneTable) {
  for (const bool is_flat : {false, true}) {  // CenterNet's ids and scores have no last axis.
    Net net;
    const auto rows = net.Op("_contrib_box_nms", {net.Variable("data")}, {{"id_index", "0"}});
    for (const auto& [begin, end] : {std::pair(0, 1), {1, 2}, {2, 6}}) {
      const auto part =
          net.Op("slice_axis", {rows}, {{"axis", "2"}, {"begin", Str(begin)}, {"end", Str(end)}});
      net.Output(is_flat && end < 6 ? net.Op("Flatten", {part}) : part);
    }
    // There are as many labels as rows, too.
    EXPECT_THAT(Detections(Of(net, "rows.npy --labels three", 2)),
                ElementsAre("1 0.75 10 20 30 40 b", "0 0.5 50 60 70 80 a"));
    EXPECT_THAT(Opreg("run net rows.npy --labels three --repeat 1").out, Not(HasSubstr("%")));
    EXPECT_EQ(Of(net, "rows.npy", 0).Get("detections").kind, Json::kNull);
  }
}

}  // namespace
}  // namespace opreg::test
