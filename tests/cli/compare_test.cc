// opreg compare, against a fake MXNet, saved outputs and other models.
#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/simd/routines.h"
#include "cli/fixture.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr int kAgree = 0;
constexpr int kDiffer = 1;
constexpr int kNotCompared = 3;

// The fake's faults are in the layer "weak". A branch that agrees leaves after it.
Net Chain(double last_bias = 0) {
  Net net;
  auto x = net.Variable("data");
  for (int i = 0; i < 6; ++i) {
    const double bias = i == 4 ? last_bias : 0;
    x = net.Op("FullyConnected",
               {x, net.Weight(Tensor::Random({4, 4}, i + 1), Str("fc", i, "_weight")),
                net.Weight(Tensor::Of({4}, {0.5, bias, 0, 0}), Str("fc", i, "_bias"))},
               {{"num_hidden", "4"}}, Str("fc", i));
    if (i == 1) x = net.Op("sinh", {x}, {}, "weak");
    if (i == 2) x = net.Op("elemwise_add", {x, net.Op("zeros_like", {x}, {}, "zeros")}, {}, "sum");
  }
  return net.Output(x).Output(net.Op("negative", {x}, {}, "second"));
}

class Compare : public Cli {
 protected:
  Compare() { Save("chain", Chain()); }

  Result WithFault(const std::string& fault, int status, const std::string& more = "") {
    Result result = Execute(Str("env FAULT=", fault, " opreg compare chain --repeat 1 --against ",
                                OPREG_FAKE_MXNET, " ", more));
    EXPECT_EQ(result.status, status) << result.out << result.err;
    return result;
  }
  Json ReportWithFault(const std::string& fault, int status, const std::string& more = "") {
    const std::string out = WithFault(fault, status, more + " --json").out;
    EXPECT_TRUE(IsStrictJson(out)) << out;
    return ParseJson(DelimitJsonObject(out.c_str()));
  }
  std::string Text(const std::string& arguments, int status) {
    const Result result = Opreg("compare --repeat 1 " + arguments, status);
    std::string text = result.out + result.err;
    std::ranges::replace(text, '\n', ' ');
    return text;
  }
  // What the model makes of `ours`, against the saved `theirs`.
  std::string Against(const std::string& model, const Tensor& ours, const Tensor& theirs,
                      int status) {
    Write("ours.nd", WriteArrays({{"data", ours}}));
    Write("theirs.nd", WriteArrays({{"any", theirs}}));
    return Text(model + " ours.nd --against theirs.nd", status);
  }
  std::string Against(const std::vector<double>& ours, const std::vector<double>& theirs,
                      int status) {
    return Against("echo", Tensor::Of({std::ssize(ours)}, ours),
                   Tensor::Of({std::ssize(theirs)}, theirs), status);
  }
};

TEST_F(Compare, ReportsErrorsSpeedAndMemoryWithoutTheLibrarysChatter) {
  const Json report = ReportWithFault("none", kAgree);
  EXPECT_EQ(report.Get("verdict").text, "agree");
  EXPECT_EQ(report.Get("requests").integer, 3);
  EXPECT_THAT(Column(report.Get("outputs"), "name"), ElementsAre("fc5_output", "second_output"));
  EXPECT_EQ(report.Get("reference").Get("name").text, "MXNet 1.5.1");
  for (const char* side : {"opreg", "reference"}) {
    for (const char* cost : {"startup_ms", "median_ms", "memory_bytes", "peak_memory_bytes"}) {
      EXPECT_GT(Number(report.Get(side).Get(cost)), 0) << side << " " << cost;
    }
  }
  const Result result = WithFault("none", kAgree);
  EXPECT_THAT(result.out, AllOf(HasSubstr("The outputs agree."), Not(HasSubstr("Loading"))));
  EXPECT_EQ(result.err, "");
}

TEST_F(Compare, FindsTheLayerWithAPlantedFault) {
  const Json report = ReportWithFault("layer", kDiffer);
  EXPECT_EQ(report.Get("first_diverging_layer").Get("name").text, "weak");
  EXPECT_EQ(Number(report.Get("first_diverging_layer").Get("input_error")), 0);
  EXPECT_EQ(report.Get("agrees_unfused").text, "false");
  WithFault("layer", kAgree, "--output fc1");
  WithFault("layer", kAgree, "--tolerance 2");
}

TEST_F(Compare, SaysWhenMxnetsFusionIsAtFault) {
  EXPECT_THAT(WithFault("fusion", kDiffer).out,
              AllOf(HasSubstr("diverges is 'weak' (sinh)"), HasSubstr("--unfused")));
  WithFault("fusion", kAgree, "--unfused");
}

TEST_F(Compare, FindsTheLayerInWhichAnotherModelDiffers) {
  Save("other", Chain(0.5));
  EXPECT_THAT(Text("chain --against other", kDiffer), HasSubstr("diverges is 'fc4'"));
  Save("other", Chain());
  Text("chain --against other", kAgree);
}

TEST_F(Compare, JudgesAnInt8CopyByItsRmsError) {
  Net net;
  auto x = net.Variable("data");
  for (const std::string name : {"first", "last"}) {
    x = net.Op("Convolution", {x, net.Weight(Tensor::Random({8, 8, 3, 3}, 1), name + "_weight")},
               {{"kernel", "(3,3)"}, {"num_filter", "8"}, {"no_bias", "1"}}, name);
    x = net.Op("Activation", {x}, {{"act_type", "relu"}}, name + "_relu");
  }
  Save("net", net.Output(x));
  Write("in.nd", WriteArrays({{"data", Tensor::Random({1, 8, 10, 10}, 2)}}));
  Opreg("quantize net in.nd --out small");
  EXPECT_THAT(Text("net in.nd --against small", kAgree), HasSubstr("0.15, for the RMS error"));
  const Json layer =
      Report("compare net in.nd --against small --tolerance 0.001 --repeat 1", kDiffer)
          .Get("first_diverging_layer");
  EXPECT_EQ(layer.Get("name").text, "first_relu");
  EXPECT_LT(Number(layer.Get("error")), 0.03);  // That of rounding, and not of rescaled channels.
}

TEST_F(Compare, ReportsHowTheLibraryEnded) {
  EXPECT_THAT(WithFault("abort", kNotCompared).err,
              AllOf(HasSubstr("signal 6"), HasSubstr("while running"), HasSubstr("Check failed")));
  EXPECT_THAT(WithFault("exit", kNotCompared).err, HasSubstr("ended its process with status 0"));
  EXPECT_THAT(WithFault("hang", kNotCompared, "--timeout 1").err, HasSubstr("no answer for 1 s"));
  EXPECT_THAT(ReportWithFault("refuse", kNotCompared).Get("error").text,
              testing::EndsWith("failed in MXPredCreate: MXNetError: no such luck"));
  EXPECT_THAT(WithFault("nan", kDiffer, "--no-layers").out, HasSubstr("0 NaNs against 1"));
  EXPECT_THAT(WithFault("count", kDiffer).out, HasSubstr("2 outputs, and the reference 1"));
}

TEST_F(Compare, RefusesWhatIsNotMxnet) {
  EXPECT_THAT(Text("m --against " OPREG_SHIM, kNotCompared), HasSubstr("opreg's own shim"));
  EXPECT_THAT(Text("m --against libm.so.6", kNotCompared), HasSubstr("no MXPredCreate"));
  EXPECT_THAT(Text("m --against absent/libmxnet.so", kNotCompared), HasSubstr("No such file"));
  EXPECT_THAT(Text("m --against absent", kNotCompared), HasSubstr("no saved outputs"));
  EXPECT_THAT(Text("m --against m", kNotCompared), HasSubstr("the model itself"));
  EXPECT_THAT(Text("m --against float32", kNotCompared), HasSubstr("would be the same"));
  EXPECT_THAT(Text("m --against float16", kNotCompared), HasSubstr("--device gpu"));
  EXPECT_THAT(Text("echo --shape 2 --against bfloat16", kNotCompared),
              HasSubstr("no step would run"));
  Text("m", 2);
}

TEST_F(Compare, MeasuresTheErrorOfBfloat16WhereItRuns) {
  if (cpu::ChooseBfloat16GemmRoutines() == nullptr) {
    EXPECT_THAT(Text("chain --against bfloat16", kNotCompared), HasSubstr("no step would run"));
    return;
  }
  Text("chain --against bfloat16", kAgree);
  EXPECT_THAT(Text("chain --against bfloat16 --tolerance 1e-5", kDiffer),
              HasSubstr("diverges is 'fc0'"));
}

TEST_F(Compare, ReadsWhatRunHasSaved) {
  RunOnce("chain --save out");
  Text("chain --against out", kAgree);
  Text("chain --against out0.npy --against out1.npy", kAgree);
  Text("chain --against out1.npy --against out0.npy", kDiffer);
  EXPECT_THAT(Text("chain --against out0.npy", kNotCompared), HasSubstr("only 1"));
  Execute("rm out1.npy");
  EXPECT_THAT(Text("chain --against out", kNotCompared), HasSubstr("'out1.npy'"));

  Write("in/a.npy", Npy("(1, 2)", {1, 2}));
  Write("in/b.npy", Npy("(1, 2)", {3, 4}));
  RunOnce("m in --save each_");
  Text("m in --against each_", kAgree);
  RunOnce("m in --save folder/");
  Text("m in --against folder", kAgree);
  Write("in/b.npy", Npy("(1, 2)", {3, 5}));
  EXPECT_THAT(Text("m in --against each_", kDiffer), HasSubstr("most on 'in/b.npy'"));
  Write("in/b.npy", "damaged");
  EXPECT_THAT(Text("m in --against each_", kNotCompared), HasSubstr("1 sample could not be used"));
}

TEST_F(Compare, MatchesSavedArraysByName) {
  Net net;
  const auto data = net.Variable("data");
  Save("two",
       net.Output(net.Op("_copy", {data}, {}, "z")).Output(net.Op("negative", {data}, {}, "a")));
  const Tensor copy = Tensor::Of({1, 2}, {1, 2});
  Write("saved.nd", WriteArrays({{"a_output", Tensor::Of({1, 2}, {-1, -2})}, {"z", copy}}));
  Text("two x.npy --against saved.nd", kAgree);
  Write("saved.nd", WriteArrays({{"b", copy}, {"z", copy}}));
  EXPECT_THAT(Text("two x.npy --against saved.nd", kNotCompared),
              HasSubstr("'a_output' is not in"));
}

TEST_F(Compare, JudgesNumbersByTheirScale) {
  Against({0.5, 100.5}, {0.55, 100.5}, kAgree);
  Against({0.5, 100.5}, {0.65, 100.5}, kDiffer);
  Against({0.5, 1.5, -INFINITY}, {0.5, 1.5, -INFINITY}, kAgree);
  Against({0.5, 1.5, INFINITY}, {0.5, 1.5, 1e30}, kDiffer);
  Against({0.5, NAN}, {NAN, 0.5}, kDiffer);
  Against({0.5, 1.5, -1e9}, {0.6, 1.5, -1e9}, kDiffer);  // A mask is no scale,
  Against({7, 20'000}, {8, 20'000}, kDiffer);            // and nor is an id.
  std::vector<double> map(5000);
  map[0] = 1;
  Against(map, {map.rbegin(), map.rend()}, kDiffer);
  const Tensor row = Tensor::Of({1, 2}, {1, 2});
  EXPECT_THAT(Against("echo", row, Tensor::Of({2}, {1, 2}), kDiffer), HasSubstr("the shape is"));
  EXPECT_THAT(Against("echo", row, Tensor::Of({1, 2}, {1, 2}, DType::kInt32), kDiffer),
              HasSubstr("the dtype is"));
}

TEST_F(Compare, NeverAgreesVacuously) {
  EXPECT_THAT(Against({1, 2, NAN}, {1, 2, NAN}, kNotCompared), HasSubstr("both sides have NaN"));
  EXPECT_THAT(Against({3, 3}, {3, 3}, kNotCompared), HasSubstr("constant"));
  EXPECT_THAT(Against({INFINITY}, {INFINITY}, kNotCompared), HasSubstr("no finite element"));
  Write("zeros.npy", Npy("(1, 4)", {0, 0, 0, 0}));
  EXPECT_THAT(WithFault("none", kNotCompared, "zeros.npy").out, HasSubstr("all zeros"));

  Net random;
  const auto data = random.Variable("data");
  Save("random", random.Output(random.Op("Dropout", {data}, {{"mode", "always"}}, "drop")));
  const Tensor row = Tensor::Of({1, 2}, {1, 2});
  EXPECT_THAT(Against("random", row, row, kNotCompared),
              HasSubstr("random numbers of node 'drop'"));

  Net partial = Echo();
  Save("partial", partial.Output(partial.Op("Mystery", {Net::Entry{0}})));
  EXPECT_THAT(Against("partial", row, row, kNotCompared), HasSubstr("Mystery"));
}

TEST_F(Compare, MatchesDetectionsInAnyOrder) {
  Net net;
  Save("nms", net.Output(net.Op("_contrib_box_nms", {net.Variable("data")}, {{"id_index", "0"}})));
  // Row i has class 0, the given score, and a box of its own.
  const auto rows = [](const std::vector<std::pair<int, double>>& listed) {
    std::vector<double> numbers;
    for (const auto& [i, score] : listed) {
      const std::vector<double> row = {0, score, 100.5 * i, 0, 100.5 * i + 50, 50};
      for (const double x : row) numbers.push_back(score > 0 ? x : -1);
    }
    return Tensor::Of({1, std::ssize(listed), 6}, numbers);
  };
  const Tensor ours = rows({{1, 0.9}, {2, 0.5}, {3, 0.49999}, {0, 0}});
  Against("nms", ours, rows({{1, 0.9}, {3, 0.5}, {2, 0.49999}, {0, 0}}), kAgree);
  Against("nms", ours, rows({{1, 0.9}, {2, 0.5}, {4, 0.49999}, {0, 0}}), kDiffer);
  Against("nms", ours, rows({{1, 0.9}, {2, 0.5}, {0, 0}, {0, 0}}), kDiffer);
  Against("nms", ours, rows({{1, 0.91}, {2, 0.5}, {3, 0.49999}, {0, 0}}), kDiffer);
  EXPECT_THAT(Against("nms", rows({{0, 0}}), rows({{0, 0}}), kNotCompared),
              HasSubstr("neither side detects"));

  // A full list may end in another box of the same score, but not consist of such.
  std::vector<std::pair<int, double>> full(10);
  for (int i = 0; i < 10; ++i) full[i] = {i, 0.9 - 0.05 * i};
  auto other = full;
  other.back().first = 20;
  EXPECT_THAT(Against("nms", rows(full), rows(other), kAgree), HasSubstr("tied for the last"));
  for (int i = 0; i < 10; ++i)
    std::tie(full[i].second, other[i]) = std::pair(1, std::pair(20 + i, 1));
  Against("nms", rows(full), rows(other), kDiffer);
}

TEST_F(Compare, DrawsIdsAndLengthsForAModelOfSequences) {
  Net net;
  const auto words = net.Op(
      "Embedding", {net.Variable("data0"), net.Weight(Tensor::Random({50, 4}, 1), "embed_weight")},
      {{"input_dim", "50"}, {"output_dim", "4"}});
  const auto placed = net.Op("elemwise_add", {words, net.Weight(Tensor::Random({1, 20, 4}, 2))});
  const auto length = net.Variable("data1");
  net.Output(
      net.Op("SequenceMask", {placed, length}, {{"use_sequence_length", "1"}, {"axis", "1"}}));
  Save("bert", net.Output(net.Op("_copy", {Net::Entry{0}})).Output(net.Op("_copy", {length})));
  Text("bert --against " OPREG_FAKE_MXNET, kAgree);

  const Json outputs = RunOnce("bert").Get("outputs");
  EXPECT_EQ(ShapeOf(outputs.items.at(1)), "(1,20)");
  EXPECT_GE(Number(outputs.items[1].Get("min")), 0);
  EXPECT_THAT(Number(outputs.items[1].Get("max")), AllOf(testing::Gt(25), testing::Lt(50)));
  EXPECT_THAT(Number(outputs.items.at(2).Get("max")), AllOf(testing::Gt(10), testing::Le(20)));
  EXPECT_THAT(Opreg("inspect bert").out,
              AllOf(HasSubstr("--shape data0=1,20 --shape data1=1\n"), Not(HasSubstr("224"))));
}

TEST_F(Compare, LoadsPluginsOnBothSides) {
  Net net = Echo();
  Save("custom", net.Output(net.Op("Custom", {Net::Entry{0}}, {{"op_type", "lucky"}})));
  Save("copy", net);
  Write("plugin.so", ReadFile(OPREG_RUNTIME_PLUGIN));
  Text("custom x.npy --against copy", kNotCompared);
  Text("custom x.npy --against copy --plugin plugin.so", kAgree);
  EXPECT_EQ(
      Number(RunOnce("custom --plugin plugin.so x.npy").Get("outputs").items.at(1).Get("max")), 7);
  Opreg("profile custom x.npy --repeat 1 --plugin plugin.so");
  Opreg("inspect custom", 1);
  Opreg("inspect custom --plugin plugin.so");
  EXPECT_THAT(Failure("inspect custom --plugin absent.so"), HasSubstr("absent.so"));
}

}  // namespace
}  // namespace opreg::test
