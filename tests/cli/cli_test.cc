#include <gmock/gmock.h>

#include <cmath>

#include "cli/fixture.h"
#include "opreg/model.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST_F(Cli, EveryCommandHasHelpAndVersion) {
  for (const std::string command :
       {"", "run", "compare", "profile", "inspect", "quantize", "ops"}) {
    EXPECT_THAT(Opreg(command + " --help").out, AllOf(HasSubstr("[OPTIONS]"), HasSubstr("--json")));
    EXPECT_THAT(Opreg(command + " --version").out, testing::MatchesRegex("opreg [0-9.]+\n"));
  }
}

TEST_F(Cli, BadUsageExitsWithTwo) {
  EXPECT_THAT(Failure("", 2), HasSubstr("[OPTIONS]"));
  EXPECT_THAT(Failure("walk", 2), AllOf(HasSubstr("a command (run, "), HasSubstr("'walk'")));
  EXPECT_THAT(Failure("run", 2), HasSubstr("MODEL is required"));
  for (const std::string option : {"--threads 0", "--threads x", "--top 0", "--seconds nan",
                                   "--crop 2", "--repeat 1 --seconds 1", "--frobnicate"}) {
    EXPECT_THAT(Failure("run m x.npy " + option, 2), HasSubstr("see --help"));
  }
  EXPECT_THAT(Report("run", 2).Get("error").text, HasSubstr("MODEL"));
}

TEST_F(Cli, JsonIsAllThatIsPrintedWhereverItIsAskedFor) {
  for (const std::string arguments :
       {"--json", "--json inspect m --dot", "inspect m --dot --json", "--json ops --markdown"}) {
    const std::string out = Opreg(arguments, 2).out;
    EXPECT_TRUE(IsStrictJson(out)) << arguments;
    EXPECT_THAT(out, HasSubstr("\"error\""));
  }
}

TEST_F(Cli, NamesTheFileThatIsDamaged) {
  Write("m-0007.params", "not arrays");
  EXPECT_THAT(Failure("run m"), HasSubstr("'m-symbol.json' with 'm-0007.params': "));
  EXPECT_THAT(Failure("inspect x.npy"), HasSubstr("'x.npy': "));
}

TEST_F(Cli, FailsIfItCannotPrint) {
  EXPECT_THAT(Failure("ops >/dev/full"), HasSubstr("cannot write"));
}

TEST_F(Cli, FindsAModelHoweverItIsNamed) {
  Save("zoo/net-1", Classifier(9), "0009");
  Save("zoo/net-1", Classifier(10), "10");
  Write("zoo/net-1-large-0099.params", "of another model");
  Write("other.bin", Classifier(7).params());
  for (const std::string model : {"zoo", "zoo/", "zoo/net-1", "zoo/net-1-symbol.json"}) {
    EXPECT_THAT(Elements(model + " x.npy"), ElementsAre(11, 12, 13)) << model;
  }
  EXPECT_THAT(Elements("zoo/net-1-0009.params x.npy"), ElementsAre(10, 11, 12));
  EXPECT_THAT(Elements("zoo --epoch 9 x.npy"), ElementsAre(10, 11, 12));
  EXPECT_THAT(Elements("zoo --params other.bin x.npy"), ElementsAre(8, 9, 10));
  EXPECT_THAT(Failure("run zoo --epoch 3"), HasSubstr("no epoch 3; it has 9, 10"));
}

TEST_F(Cli, SaysWhyThereIsNoModel) {
  Write("empty/readme", "");
  Write("lone-symbol.json", Classifier().json());
  Write("orphan-0001.params", Classifier().params());
  EXPECT_THAT(Failure("run nothing"), HasSubstr("no model at 'nothing'"));
  EXPECT_THAT(Failure("run empty"), HasSubstr("no file named *-symbol.json"));
  EXPECT_THAT(Failure("run ."), HasSubstr("several models"));
  EXPECT_THAT(Failure("run lone"), HasSubstr("no parameter file"));
  EXPECT_THAT(Failure("run orphan-0001.params"), HasSubstr("'orphan-symbol.json'"));
  EXPECT_THAT(Failure("inspect x.npy"), HasSubstr("a NumPy array"));
  EXPECT_THAT(Report("run nothing", 1).Get("error").text, HasSubstr("no model"));
}

TEST_F(Cli, RunRanksTheClassesOfEachItem) {
  Write("batch.npy", Npy("(2, 2)", {1, 2, 3, -1}));
  Write("synset.txt", "\uFEFFcat\r\ndog\r\nboth\r\n");
  const Json top = RunOnce("m batch.npy --top 2").Get("outputs").items.at(0).Get("top");
  ASSERT_EQ(top.items.size(), 2);
  EXPECT_THAT(Column(top.items[0], "class"), ElementsAre("2", "1"));
  EXPECT_THAT(Column(top.items[1], "label"), ElementsAre("cat", "both"));
  EXPECT_NEAR(Number(top.items[0].items[0].Get("probability")),
              1 / (1 + std::exp(-1) + std::exp(-2)), 1e-9);

  Write("names", "a\nb\nc");
  EXPECT_THAT(
      Opreg("run m x.npy --labels names --seconds 0").out,
      AllOf(HasSubstr("2  3.0000        66.5%  c\n"), HasSubstr("p99"), HasSubstr("requests/s")));
  Write("names", "a\nb\n");
  EXPECT_THAT(Failure("run m x.npy --labels names"), HasSubstr("has 2 labels"));
}

TEST_F(Cli, RunKeepsProbabilitiesAndRanksNanLast) {
  Write("p.npy", Npy("(2, 3)", {0.25, 0.75, 0, NAN, -1, 1}));
  const Json output = RunOnce("echo p.npy").Get("outputs").items.at(0);
  EXPECT_EQ(Number(output.Get("top").items.at(0).items.at(0).Get("probability")), 0.75);
  EXPECT_THAT(Column(output.Get("top").items.at(1), "class"), ElementsAre("2", "1", "0"));
  EXPECT_EQ(output.Get("max").kind, Json::kNull);
}

TEST_F(Cli, RunSummarizesWhatIsNoListOfScores) {
  Write("map.npy", Npy("(1, 2, 2)", {1, 2, 3, 6}));
  EXPECT_THAT(Opreg("run echo map.npy --seconds 0").out, HasSubstr("min 1, mean 3, max 6"));
}

TEST_F(Cli, RunMeasuresEveryCaller) {
  const Json report = Report("run m x.npy --threads 4 --threads-per-request 1 --repeat 25");
  EXPECT_EQ(report.Get("requests").integer, 100);
  EXPECT_EQ(report.Get("threads_per_request").integer, 1);
  EXPECT_GT(Number(report.Get("median_ms")), 0);
  EXPECT_GE(Number(report.Get("p99_ms")), Number(report.Get("median_ms")));
  EXPECT_GT(Number(report.Get("requests_per_second")), 0);
}

TEST_F(Cli, NoGpuMeansNoRun) {
  for (const std::string command : {"run m x.npy", "profile m x.npy", "inspect m"}) {
    const auto result =
        Execute("env OPREG_CUDA_MODULE=./absent.so opreg " + command + " --device gpu");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.err, HasSubstr("there is no GPU back end"));
  }
}

TEST_F(Cli, RunMatchesFilesWithInputs) {
  Net net;
  net.Output(net.Op("elemwise_sub", {net.Variable("data10"), net.Variable("data2")}));
  Save("two", net);
  Write("a=b.npy", Npy("(1, 2)", {10, 10}));
  EXPECT_THAT(Elements("two x.npy a=b.npy"), ElementsAre(9, 8));
  EXPECT_THAT(Elements("two a=b.npy data2=x.npy"), ElementsAre(9, 8));
  EXPECT_THAT(Elements("two data10=x.npy data2=a=b.npy"), ElementsAre(-9, -8));
  EXPECT_THAT(Elements("two --shape data2=1,2 data10=x.npy"), ElementsAre(1, 2));
  EXPECT_THAT(Failure("run two x.npy"), HasSubstr("input 'data10' has no value"));
  EXPECT_THAT(Failure("run two data=x.npy"), HasSubstr("its inputs are: data2, data10"));
  EXPECT_THAT(Failure("run two data2=x.npy data2=x.npy"), HasSubstr("given twice"));
  EXPECT_THAT(Failure("run two x.npy x.npy x.npy"), HasSubstr("no input left"));
}

TEST_F(Cli, RunMakesUpRandomPicturesButZeroStates) {
  const std::vector<double> made_up = Elements("echo --shape 1,3,8,8");
  EXPECT_THAT(made_up, testing::Each(AllOf(testing::Gt(-1), testing::Lt(1), testing::Ne(0))));
  EXPECT_THAT(made_up,
              AllOf(testing::Contains(testing::Lt(-0.9)), testing::Contains(testing::Gt(0.9))));
  EXPECT_EQ(Elements("echo --shape 1,3,8,8"), made_up);
  EXPECT_THAT(Elements("echo --shape 2 --dtype int32"), ElementsAre(0, 0));
  EXPECT_THAT(Opreg("run echo --shape 2 --repeat 1").out, HasSubstr("float32  random"));

  Net net;
  net.Output(net.Op("broadcast_add", {net.Variable("data"), net.Variable("state")}));
  Save("two", net);
  EXPECT_EQ(Elements("two --shape data=1,3,8,8 --shape state=1,8"), made_up);
}

TEST_F(Cli, RunConvertsAndReshapesArrays) {
  EXPECT_EQ(Output("echo x.npy"), Tensor::Of({1, 2}, {1, 2}));
  EXPECT_EQ(Output("echo x.npy --shape 2 --dtype int8"), Tensor::Of({2}, {1, 2}, DType::kInt8));
  EXPECT_THAT(Failure("run echo x.npy --shape 3"), HasSubstr("(1,2), which cannot be read as (3)"));
  EXPECT_THAT(Failure("run echo x.npy --shape 1,-2"), HasSubstr("positive integers"));
  EXPECT_THAT(Failure("run echo x.npy --dtype real"), HasSubstr("'real'"));
  EXPECT_THAT(Failure("run m x.npy --dtype fc_bias=float16"), HasSubstr("'fc_bias' is a weight"));
  EXPECT_THAT(Failure("run m x.npy --shape 2,1"), HasSubstr("node 'fc'"));
}

TEST_F(Cli, RunComputesAnInnerOutput) {
  Save("lenet", LeNet());
  const Json report = RunOnce("lenet --output relu --output fc_output");
  EXPECT_THAT(Column(report.Get("outputs"), "name"), ElementsAre("relu", "fc_output"));
  EXPECT_EQ(ShapeOf(report.Get("outputs").items.at(0)), "(1,2,26,26)");
  EXPECT_THAT(Failure("run lenet --output rellu"), HasSubstr("did you mean 'relu'"));
}

TEST_F(Cli, InspectCountsWhatAModelCosts) {
  Save("lenet", LeNet());
  const Json report = Report("inspect lenet --shape 4,1,28,28");
  EXPECT_THAT(Column(report.Get("inputs"), "name"), ElementsAre("data"));
  EXPECT_THAT(Column(report.Get("labels"), "name"), ElementsAre("softmax_label"));
  EXPECT_THAT(Column(report.Get("outputs"), "name"), ElementsAre("softmax_output"));
  EXPECT_THAT(Column(report.Get("outputs"), "dtype"), ElementsAre("float32"));
  EXPECT_EQ(ShapeOf(report.Get("outputs").items.at(0)), "(4,10)");
  constexpr int kFeatures = 2 * 26 * 26;
  EXPECT_EQ(report.Get("parameters").integer, 18 + 10 * kFeatures);
  EXPECT_EQ(Number(report.Get("flops")), 4 * (kFeatures * (2 * 9 + 1 + 2 * 10) + 10));
  EXPECT_GE(report.Get("plan").Get("shared_bytes").integer, 4 * 10 * kFeatures);
  EXPECT_GE(report.Get("plan").Get("bytes_per_predictor").integer, 16 * (28 * 28 + kFeatures));
  EXPECT_THAT(Opreg("inspect lenet").out, AllOf(HasSubstr("(1,1,28,28)  float32  a guess"),
                                                HasSubstr("13,538"), HasSubstr("Nothing is")));
}

TEST_F(Cli, InspectCountsTheMultiplyAddsOfProducts) {
  const auto count = [&](const std::string& op, const std::vector<Shape>& shapes,
                         const AttrDict& attrs) {
    Net net;
    std::vector<Net::Entry> inputs;
    std::string options;
    for (const Shape& shape : shapes) {
      options += Str(" --shape '", shape, "'");
      inputs.push_back(net.Variable(Str("data", inputs.size())));
    }
    Save("one", net.Output(net.Op(op, inputs, attrs)));
    return Number(Report("inspect one" + options).Get("flops")) / 2;
  };
  const AttrDict grouped = {
      {"kernel", "(3,3)"}, {"num_filter", "6"}, {"num_group", "2"}, {"no_bias", "1"}};
  EXPECT_EQ(count("Convolution", {{1, 4, 5, 5}, {6, 2, 3, 3}}, grouped), 3 * 3 * 6 * 2 * 9);
  EXPECT_EQ(count("Deconvolution", {{1, 4, 5, 5}, {4, 3, 3, 3}}, grouped), 5 * 5 * 4 * 3 * 9);
  EXPECT_EQ(count("dot", {{7, 2, 3}, {7, 5}}, {{"transpose_a", "1"}}), 6 * 7 * 5);
  EXPECT_EQ(count("batch_dot", {{2, 3, 7}, {2, 5, 7}}, {{"transpose_b", "1"}}), 2 * 3 * 7 * 5);
  EXPECT_EQ(count("_npi_matmul", {{3, 7}, {2, 7, 5}}, {}), 2 * 3 * 7 * 5);
  // 5 steps, a batch of 2, and 2 heads of 7.
  const AttrDict heads = {{"heads", "2"}};
  EXPECT_EQ(count("_contrib_interleaved_matmul_selfatt_qk", {{5, 2, 42}}, heads), 4 * 5 * 5 * 7);
  EXPECT_EQ(count("_contrib_interleaved_matmul_selfatt_valatt", {{5, 2, 42}, {4, 5, 5}}, heads),
            4 * 5 * 5 * 7);
  EXPECT_EQ(count("RNN", {{5, 2, 3}, {36}, {1, 2, 4}},
                  {{"mode", "rnn_tanh"}, {"state_size", "4"}, {"num_layers", "1"}}),
            5 * 2 * 36);
}

TEST_F(Cli, InspectAsksForShapesThatItCannotGuess) {
  EXPECT_THAT(Opreg("inspect m").out, HasSubstr("Give each input a shape"));
  EXPECT_EQ(Report("inspect m").Get("flops").kind, Json::kNull);
  EXPECT_THAT(Opreg("inspect m --shape 1,5", 1).out, HasSubstr("node 'fc'"));
}

TEST_F(Cli, InspectListsEverythingThatIsWrong) {
  Net net;
  net.Weight(Tensor::Of({1}, {0}), "spare");
  auto x = net.Op("Mystery", {net.Variable("data")}, {}, "first");
  x = net.Op("Mystery", {x[2]}, {}, "second");
  x = net.Op("Activaton", {x}, {}, "typo");
  x = net.Op("Activation", {x}, {{"act_type", "swirl"}}, "act");
  net.Output(net.Op("FullyConnected", {x, net.Variable("fc_weight"), net.Variable("fc_bias")},
                    {{"num_hidden", "3"}}));
  Save("bad", net);
  const Json report = Report("inspect bad", 1);
  std::vector<std::string> problems;
  for (const Json& problem : report.Get("problems").items) problems.push_back(problem.text);
  EXPECT_THAT(problems,
              ElementsAre(AllOf(HasSubstr("node 'act'"), HasSubstr("'swirl'")),
                          HasSubstr("did you mean 'Activation'"),
                          "operator 'Mystery' is not registered, in node 'first' and 1 more",
                          HasSubstr("lacks 2 weights: 'fc_weight', 'fc_bias'")));
  EXPECT_THAT(Column(report.Get("inputs"), "name"), ElementsAre("data"));
  EXPECT_THAT(Column(report.Get("operators"), "nodes"), ElementsAre("2", "1", "1", "1"));
  EXPECT_THAT(Column(report.Get("operators"), "registered"),
              ElementsAre("false", "true", "false", "true"));
  EXPECT_THAT(report.Get("unused_arrays").items.at(0).text, HasSubstr("spare"));
  EXPECT_THAT(Opreg("inspect bad --dot", 1).out, HasSubstr("Mystery\\nfirst\" fillcolor"));

  Write("m-0000.params", "version https://git-lfs");
  EXPECT_THAT(Opreg("inspect m", 1).out, AllOf(HasSubstr("FullyConnected"), HasSubstr("Git LFS")));
}

TEST_F(Cli, InspectDrawsTheGraph) {
  EXPECT_THAT(Opreg("inspect m --shape 5,2 --dot").out,
              AllOf(StartsWith("digraph"), HasSubstr("FullyConnected\\nfc\\nfc_weight (3,2)"),
                    HasSubstr("input0 -> node0 [label=\"(5,2)\"]"),
                    HasSubstr("node0 -> output0 [label=\"(5,3)\"]")));
}

TEST_F(Cli, NamesMayHoldAnyBytes) {
  Write("odd-0000.params", Echo().params());
  std::string json = Echo({}, "NAME").json();
  Write("odd-symbol.json", json.replace(json.find("NAME"), 4, "a\\\"\\\\\\u001b\xff"));
  for (const std::string command : {"inspect odd --shape 2", "run odd x.npy --seconds 0"}) {
    EXPECT_EQ(Report(command).Get("outputs").items.at(0).Get("name").text,
              "a\"\\\x1b\xef\xbf\xbd_output");
    EXPECT_THAT(Opreg(command).out, AllOf(HasSubstr("\\x1b"), Not(HasSubstr("\x1b"))));
  }
  EXPECT_THAT(Opreg("inspect odd --dot").out, HasSubstr(R"(a\"\\\\x1b)"));
}

TEST_F(Cli, OpsDescribesAnOperatorByAnyName) {
  const Json op = Report("ops _npx_convolution");
  EXPECT_EQ(op.Get("name").text, "Convolution");
  EXPECT_THAT(Column(op.Get("parameters"), "name"), testing::Contains("num_filter"));
  EXPECT_THAT(Column(op.Get("kernels"), "name"),
              testing::ElementsAre("int8 depthwise", "int8 winograd", "int8 gemm", "depthwise",
                                   "bf16 winograd", "winograd", "bf16 gemm", "gemm", "planar",
                                   "transposed", "portable", "portable"));
  EXPECT_THAT(Opreg("ops BatchNorm").out, HasSubstr("simd (as _opreg_scale_shift)"));
  const Json& portable = op.Get("kernels").items.back();
  EXPECT_EQ(portable.Get("name").text, "portable");
  EXPECT_THAT(portable.Get("provenance").Get("file").text, HasSubstr("src/ops/"));
  EXPECT_THAT(Opreg("ops Convolution").out,
              AllOf(HasSubstr("data, weight, bias"), HasSubstr("num_filter: int, required"),
                    HasSubstr("FInferShape")));
  EXPECT_THAT(Failure("ops Convolutoin"), HasSubstr("did you mean 'Convolution'"));
}

TEST_F(Cli, OpsListsThemAll) {
  EXPECT_THAT(Opreg("ops").out, AllOf(HasSubstr("\nActivation "), HasSubstr("\ntranspose ")));
  const std::string json = Opreg("ops --json").out;
  EXPECT_TRUE(IsStrictJson(json));
  // Reopening an operator under a wrong name would make one without a description.
  const Json ops = ParseJson(Str("{\"ops\": ", json, "}")).Get("ops");
  for (const Json& op : ops.items) EXPECT_NE(op.Get("description").text, "") << op.Get("name").text;
  EXPECT_THAT(Opreg("ops --markdown").out,
              AllOf(HasSubstr("`Convolution`"), HasSubstr("| `sqrt` |"), Not(HasSubstr(".cc:"))));
}

TEST_F(Cli, AShapeForAWeightLeavesItAWeight) {
  EXPECT_EQ(Number(RunOnce("m x.npy --shape fc_weight=3,2").Get("outputs").items.at(0).Get("max")),
            Number(RunOnce("m x.npy").Get("outputs").items.at(0).Get("max")));
  EXPECT_THAT(Failure("run m x.npy --shape fc_weight=2,3"),
              HasSubstr("'fc_weight' has shape (3,2)"));
}

TEST_F(Cli, AnInputWithoutAValueStillLendsItsShape) {
  Net net;
  const Net::Entry state = net.Variable("state");
  net.Output(net.Op("zeros_like", {state}, {}, "zeros"));
  Save("lender", net.Output(net.Op("elemwise_add", {net.Variable("data"), state}, {}, "sum")));
  const Json report = RunOnce("lender x.npy");
  EXPECT_THAT(Column(report.Get("outputs"), "name"), ElementsAre("zeros_output"));
  EXPECT_THAT(Column(report.Get("left_out"), "name"), ElementsAre("sum_output"));
}

TEST_F(Cli, InspectPlansAModelWhoseOtherOutputNeedsALabel) {
  Net net = Classifier();
  Save("labelled", net.Output(net.Op("zeros_like", {net.Variable("label")})));
  EXPECT_GT(Report("inspect labelled --shape 1,2").Get("plan").Get("steps").integer, 0);
}

TEST_F(Cli, InspectListsTheInputsThatAModelHas) {
  Net net;
  const Net::Entry scores = net.Op("negative", {net.Variable("data")});
  Save("unread", net.Output(net.Op("SoftmaxOutput", {scores, net.Variable("answer")})));
  const Model model = Model::FromMemory(net.json(), net.params());
  ASSERT_EQ(model.inputs().size(), 2);
  EXPECT_THAT(Column(Report("inspect unread").Get("inputs"), "name"),
              ElementsAre(model.inputs()[0].name, model.inputs()[1].name));
}

TEST_F(Cli, RunsWhatATrainingCheckpointCanComputeWithoutItsLabel) {
  Net net;
  const Net::Entry features = net.Op("negative", {net.Variable("data")}, {}, "features");
  net.Output(net.Op("broadcast_add", {features, net.Variable("target")}, {}, "loss"));
  Save("training", net.Output(features).Output(net.Op("MarginLoss", {features}, {}, "margin")));
  const Json report = RunOnce("training x.npy");
  EXPECT_THAT(Column(report.Get("outputs"), "name"), ElementsAre("features_output"));
  EXPECT_THAT(Column(report.Get("left_out"), "depends_on"),
              ElementsAre(HasSubstr("'target'"), HasSubstr("MarginLoss")));
  EXPECT_THAT(Failure("run training x.npy --output loss"), HasSubstr("'target' has no value"));
  EXPECT_THAT(Failure("run training x.npy --output margin"), HasSubstr("'MarginLoss'"));
  Opreg("inspect training", 1);
  Opreg("inspect training --output features");
}

TEST_F(Cli, TheOperatorReferenceIsCurrent) {
  Write("saved.md", ReadFile("../docs/operators.md"));
  Write("current.md", Opreg("ops --markdown").out);
  const Result difference = Execute("diff saved.md current.md");
  EXPECT_EQ(difference.status, 0) << "Run ./dev docs to update docs/operators.md:\n"
                                  << difference.out;
}

TEST(Demo, IsAsAccurateAsMxnet) {
  std::map<std::string, std::vector<double>> held_out;
  for (const auto& [name, array] : ReadArrays(ReadFile("../demo/data/held_out.nd"))) {
    held_out[name] = array.elements();
  }
  const std::vector<double>& labels = held_out["labels"];
  int right = 0;
  for (size_t i = 0; i < labels.size(); ++i) right += labels[i] == held_out["mxnet_answers"][i];
  ASSERT_GT(right, 0.98 * labels.size());

  const Shell::Result demo = Shell().Execute("opreg_demo");
  EXPECT_EQ(demo.status, 0) << demo.out << demo.err;
  EXPECT_THAT(demo.out,
              AllOf(HasSubstr(Str(": ", right, " of ", labels.size(), " held-out digits")),
                    HasSubstr("all got the same bits"), HasSubstr("requests per second")));
}

}  // namespace
}  // namespace opreg::test
