#include <algorithm>
#include <cmath>

#include "cli/fixture.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Net::Entry Convolve(Net& net, Net::Entry x, const std::string& name, int seed) {
  return net.Op(
      "Convolution",
      {x, net.Weight(Tensor::Random({4, 4, 3, 3}, seed)), net.Weight(Tensor::Random({4}, seed))},
      {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "4"}}, name);
}

Net::Entry Normalize(Net& net, Net::Entry x) {
  return net.Op(
      "BatchNorm",
      {x, net.Weight(Tensor::Of({4}, {1, -2, 0.5, 1})), net.Weight(Tensor::Of({4}, {0, 1, -1, 2})),
       net.Weight(Tensor::Of({4}, {1, 0, -1, 0.5})), net.Weight(Tensor::Of({4}, {4, 9, 1, 2}))},
      {{"fix_gamma", "False"}});
}

Net::Entry Dense(Net& net, Net::Entry x, Tensor weight, const std::string& name) {
  const AttrDict attrs = {
      {"num_hidden", Str(weight.shape[0])}, {"no_bias", "1"}, {"flatten", "False"}};
  return net.Op("FullyConnected", {x, net.Weight(std::move(weight))}, attrs, name);
}

// Everything that fuses or stays in 8 bits.
Net Residual(const std::string& last_name = "last") {
  Net net;
  auto x = Normalize(net, Convolve(net, net.Variable("data"), "stem", 1));
  x = net.Op("clip", {x}, {{"a_min", "0"}, {"a_max", "6"}});
  x = net.Op("Pooling", {x}, {{"kernel", "(2,2)"}, {"stride", "(2,2)"}});
  const auto branch = net.Op("relu", {Convolve(net, x, "branch", 2)});
  const auto sum = net.Op("elemwise_add", {x, Normalize(net, Convolve(net, branch, "sum", 3))});
  const auto both = net.Op("Concat", {net.Op("relu", {sum}), branch}, {{"num_args", "2"}});
  net.Output(net.Op("Convolution", {both, net.Weight(Tensor::Random({4, 8, 1, 1}, 4))},
                    {{"kernel", "(1,1)"}, {"num_filter", "4"}, {"no_bias", "1"}}, last_name));
  return net;
}

std::string RandomNpy(const Shape& shape, int seed, double scale = 1) {
  std::vector<double> elements = Tensor::Random(shape, seed).elements();
  for (double& x : elements) x *= scale;
  return Npy(Str(shape), elements);
}

class Quantizing : public Cli {
 protected:
  Quantizing() {
    Save("net", Residual());
    for (int i = 0; i < 6; ++i) Write(Str("samples/", i, ".npy"), RandomNpy({2, 4, 8, 8}, i));
  }

  std::vector<std::string> OperatorsOf(const std::string& prefix) {
    const std::string text = Read(prefix + "-symbol.json");
    std::vector<std::string> ops = Column(ParseJson(text).Get("nodes"), "op");
    for (const char* of_weights : {"null", "Cast", "broadcast_mul"}) std::erase(ops, of_weights);
    return ops;
  }

  // Of the model `q`, against the one that it was made from.
  double RelativeError(const std::string& model, const std::string& input) {
    const std::vector<double> expected = Elements(Str(model, " ", input));
    const std::vector<double> found = Elements("q " + input);
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
      errors += std::pow(found.at(i) - expected[i], 2);
      squares += std::pow(expected[i], 2);
    }
    return std::sqrt(errors / squares);
  }

  std::string Files() { return Execute("find . -type f -name '*-*' | sort | xargs cksum").out; }
};

TEST_F(Quantizing, ValuesStayInEightBitsFromLayerToLayer) {
  const Json report = Report("quantize net samples --out q");
  EXPECT_EQ(report.Get("samples").integer, 12);
  EXPECT_EQ(report.Get("held_out").integer, 3);
  EXPECT_EQ(report.Get("int8_layers").integer, 4);
  EXPECT_THAT(report.Get("float_layers").items, IsEmpty());
  EXPECT_EQ(report.Get("after").Get("file_bytes").integer,
            std::ssize(Read("q-symbol.json") + Read("q-0000.params")));
  EXPECT_THAT(OperatorsOf("q"),
              ElementsAre("_contrib_quantize_v2", "_sg_mkldnn_conv", "_contrib_quantized_pooling",
                          "_sg_mkldnn_conv", "_sg_mkldnn_conv", "_contrib_quantized_concat",
                          "_sg_mkldnn_conv", "_contrib_dequantize"));
  Write("unseen.npy", RandomNpy({1, 4, 10, 6}, 9));
  EXPECT_LT(RelativeError("net", "unseen.npy"), 0.05);
}

TEST_F(Quantizing, OutputsKeepTheirNamesWhateverTheyHold) {
  Save("odd", Residual(R"(a\"b\\c)"));
  const auto names = [&](const char* model) {
    return Column(RunOnce(Str(model, " samples/0.npy")).Get("outputs"), "name");
  };
  Report("quantize odd samples --out q");
  EXPECT_TRUE(IsStrictJson(Read("q-symbol.json")));
  EXPECT_EQ(names("q"), names("odd"));
}

TEST_F(Quantizing, ALayerThatInt8HurtsStaysInFloat) {
  // The second layer needs a channel that is a hundred-thousandth of the other.
  Net net;
  auto x = Dense(net, net.Variable("data"), Tensor::Of({2, 2}, {1e5, 0, 0, 1}), "spread");
  x = Dense(net, x, Tensor::Of({2, 2}, {0, 1, 0, -1}), "fragile");
  net.Output(Dense(net, x, Tensor::Of({2, 2}, {1, 0, 1, 2}), "sturdy"));
  Save("uneven", net);
  Write("rows.npy", RandomNpy({50, 2}, 1));
  const Json report = Report("quantize uneven rows.npy --out q");
  EXPECT_THAT(Column(report.Get("float_layers"), "name"), ElementsAre("fragile"));
  EXPECT_GT(Number(report.Get("agreement")), 0.95);
  EXPECT_LT(RelativeError("uneven", "rows.npy"), 0.02);
  EXPECT_EQ(Report("quantize uneven rows.npy --out q --tolerance 9").Get("int8_layers").integer, 3);
}

TEST_F(Quantizing, TokensGetTheirRangeFromEachRequest) {
  Net net;
  const auto x = Dense(net, net.Variable("data"), Tensor::Random({5, 8}, 1), "dense");
  net.Output(net.Op("LayerNorm",
                    {x, net.Weight(Tensor::Random({5}, 2)), net.Weight(Tensor::Random({5}, 3))}));
  Save("tokens", net);
  Write("quiet.npy", RandomNpy({1, 6, 8}, 2));
  Write("loud.npy", RandomNpy({1, 9, 8}, 3, 100));
  EXPECT_THAT(Opreg("quantize tokens quiet.npy --out q").out, HasSubstr("QFC_DYNAMIC_PARAMS=1"));
  EXPECT_THAT(Read("q-symbol.json"), Not(HasSubstr("calib_range")));
  EXPECT_LT(RelativeError("tokens", "loud.npy"), 0.02);
}

TEST_F(Quantizing, AvoidsWhatMxnetComputesWrongly) {
  Net net;
  const auto x =
      net.Op("Convolution", {net.Variable("data"), net.Weight(Tensor::Random({4, 2, 1, 1}, 1))},
             {{"kernel", "(1,1)"}, {"num_filter", "4"}, {"num_group", "2"}, {"no_bias", "1"}});
  const auto sum = net.Op("elemwise_add", {Convolve(net, net.Op("relu", {x}), "sum", 2), x});
  net.Output(net.Op("relu", {sum}));
  Save("grouped", net);
  EXPECT_EQ(Report("quantize grouped samples/0.npy --out q").Get("int8_layers").integer, 1);
  EXPECT_EQ(OperatorsOf("q").at(0), "Convolution");

  // The sum fits in the lower half of its range.
  const std::string text = Read("q-symbol.json");
  const Json symbol = ParseJson(text);
  const std::vector<Json>& saved = symbol.Get("nodes").items;
  const Json& fused = saved[saved.size() - 2];
  EXPECT_GT(Number(fused.Get("attrs").Get("max_calib_range")),
            1.9 * std::ranges::max(Elements("grouped samples/0.npy")));
}

TEST_F(Quantizing, ReadsPicturesAndListsOfArrays) {
  Save("lenet", LeNet());
  // A BMP of one grey pixel.
  std::string bmp(58, '\0');
  bmp.replace(0, 2, "BM");
  for (const auto& [at, byte] :
       {std::pair(2, 58), {10, 54}, {14, 40}, {18, 1}, {22, 1}, {26, 1}, {28, 24}, {54, 90}}) {
    bmp[at] = static_cast<char>(byte);
  }
  Write("mixed/deeper/a.BMP", bmp);
  Write("mixed/b.nd", WriteArrays({{"data", Tensor::Random({3, 1, 28, 28}, 1)},
                                   {"softmax_label", Tensor::Of({3}, {0, 1, 2})}}));
  Write("mixed/notes.txt", "no sample");
  EXPECT_EQ(Report("quantize lenet mixed --out q").Get("samples").integer, 4);
  EXPECT_THAT(Opreg("quantize lenet mixed --out q --limit 1").out,
              AllOf(HasSubstr("Samples    3\n"), HasSubstr("2 in int8"), HasSubstr("Agreement")));
}

TEST_F(Quantizing, UnreadableFilesOfAFolderAreSkippedAndNamed) {
  Write("samples/cut.npy", Read("samples/0.npy").substr(0, 200));
  Write("samples/page.jpg", "<html>");
  Execute("ln -s absent samples/link.png");
  const Result result = Opreg("quantize net samples --out q");
  EXPECT_THAT(result.out, AllOf(HasSubstr("Samples  12\n"), HasSubstr("samples/cut.npy"),
                                HasSubstr("samples/page.jpg"), HasSubstr("samples/link.png")));
  EXPECT_EQ(result.err, "");  // No progress bar, since it is no terminal.
}

TEST_F(Quantizing, SeveralInputsComeFromOneFileOrFromOneFolderEach) {
  Net net;
  const auto a = Dense(net, net.Variable("a"), Tensor::Random({3, 4}, 1), "left");
  const auto b = Dense(net, net.Variable("b"), Tensor::Random({3, 2}, 2), "right");
  Save("two", net.Output(net.Op("elemwise_add", {a, b})).Output(b));
  const Tensor first = Tensor::Random({9, 4}, 3);
  const Tensor second = Tensor::Random({9, 2}, 4);
  Write("both.nd", WriteArrays({{"a", first}, {"b", second}, {"label", second}}));
  Write("as/0.npy", Npy("(9, 4)", first.elements()));
  Write("bs/0.npy", Npy("(9, 2)", second.elements()));

  Report("quantize two both.nd --out q");
  EXPECT_LT(RelativeError("two", "as/0.npy bs/0.npy"), 0.02);
  EXPECT_EQ(RunOnce("q as/0.npy bs/0.npy").Get("outputs").items.size(), 2);
  for (const char* samples : {"b=bs a=as", "bs a=as"}) {
    Report(Str("quantize two --out again ", samples));
    EXPECT_EQ(Read("again-symbol.json"), Read("q-symbol.json"));
  }
  EXPECT_EQ(Report("quantize two as --shape b=9,2 --out q").Get("int8_layers").integer, 2);
  EXPECT_EQ(Report("quantize two as --output left --out q").Get("int8_layers").integer, 1);
  EXPECT_THAT(Failure("quantize two as --out q"), HasSubstr("'b'"));
}

TEST_F(Quantizing, AWeightIsStoredOnceAndInEightBits) {
  Net net;
  const auto weight = net.Weight(Tensor::Random({128, 128}, 99, -0.15F, 0.15F));
  auto x = net.Variable("data");
  for (int step = 0; step < 3; ++step) {
    x = net.Op("FullyConnected", {x, weight}, {{"num_hidden", "128"}, {"no_bias", "1"}});
  }
  Save("unrolled", net.Output(x));
  for (int i = 0; i < 16; ++i) Write(Str("rows/", i, ".npy"), RandomNpy({4, 128}, i));
  EXPECT_EQ(Report("quantize unrolled rows --out q").Get("int8_layers").integer, 3);
  EXPECT_LT(Read("q-0000.params").size(), Read("unrolled-0000.params").size() / 3);
  EXPECT_LT(RelativeError("unrolled", "rows/0.npy"), 0.03);
}

TEST_F(Quantizing, ALargeTableIsLookedUpInEightBits) {
  Net net;
  net.Output(net.Op("Embedding", {net.Variable("data"), net.Weight(Tensor::Random({2000, 64}, 1))},
                    {{"input_dim", "2000"}, {"output_dim", "64"}}));
  Save("table", net);
  Write("words.npy", Npy("(1, 3)", {0, 1999, 7}));
  Report("quantize table x.npy --out q");
  EXPECT_LT(Read("q-0000.params").size(), Read("table-0000.params").size() / 3);
  EXPECT_LT(RelativeError("table", "words.npy"), 0.01);
}

TEST_F(Quantizing, WeakChannelsKeepTheirPrecisionAndTheirCeiling) {
  // With one range for both, the second channel would have four levels.
  Net net;
  const auto scale = [&](Net::Entry x, const std::vector<double>& by) {
    return net.Op("Convolution", {x, net.Weight(Tensor::Of({2, 1, 1, 1}, by))},
                  {{"kernel", "(1,1)"}, {"num_filter", "2"}, {"num_group", "2"}, {"no_bias", "1"}});
  };
  const auto x = scale(net.Variable("data"), {8, 0.1});
  net.Output(scale(net.Op("clip", {x}, {{"a_min", "0"}, {"a_max", "6"}}), {1, -60}));
  Save("weak", net);
  Write("pixels.npy", RandomNpy({16, 2, 16, 16}, 1));
  EXPECT_EQ(Report("quantize weak pixels.npy --out q").Get("int8_layers").integer, 2);
  EXPECT_LT(RelativeError("weak", "pixels.npy"), 0.015);
}

TEST_F(Quantizing, ActivationsAndSumsFuseInEitherOrder) {
  Net net;
  const auto x = net.Op("relu", {Convolve(net, net.Variable("data"), "stem", 1)});
  const auto leak = [&](Net::Entry y) { return net.Op("LeakyReLU", {y}, {{"slope", "0.1"}}); };
  const auto y = leak(Convolve(net, net.Op("Dropout", {x}), "leaky", 2));
  const auto sum = net.Op("elemwise_add", {x, leak(Convolve(net, y, "sum", 3))});
  const auto last = net.Op("relu", {Convolve(net, sum, "last", 4)});
  Save("darknet", net.Output(net.Op("broadcast_add", {last, y})));
  Report("quantize darknet samples --out q");
  EXPECT_THAT(OperatorsOf("q"), AllOf(Not(Contains("LeakyReLU")), Not(Contains("elemwise_add")),
                                      Not(Contains("broadcast_add")), Not(Contains("Dropout"))));
  EXPECT_LT(RelativeError("darknet", "samples/1.npy"), 0.05);
}

TEST_F(Quantizing, ADetectorIsJudgedBeforeItChoosesBoxes) {
  Net net;
  const auto rows = Dense(net, net.Variable("data"), Tensor::Random({6, 8}, 1), "head");
  const auto boxes = net.Op("_contrib_box_nms", {rows});
  Save("detector", net.Output(Dense(net, boxes, Tensor::Random({3, 6}, 2), "second_stage")));
  Write("anchors.npy", RandomNpy({1, 500, 8}, 1));
  const Json report = Report("quantize detector anchors.npy --out q");
  EXPECT_EQ(report.Get("int8_layers").integer, 1);
  EXPECT_THAT(Column(report.Get("float_layers"), "name"), ElementsAre("second_stage"));
  EXPECT_THAT(Column(report.Get("float_layers"), "reason"), ElementsAre(HasSubstr("a choice")));
  EXPECT_LT(Number(report.Get("error")), 0.02);
  EXPECT_EQ(report.Get("agreement").kind, Json::kNull);
}

TEST_F(Quantizing, MaskedLogitsDoNotCountTowardsTheError) {
  Net net;
  const auto logits = Dense(net, net.Variable("data"), Tensor::Random({4, 8}, 1), "dense");
  const auto mask = net.Weight(Tensor::Of({1, 4}, {0, -1e18, 0, -INFINITY}));
  Save("masked", net.Output(net.Op("softmax", {net.Op("broadcast_add", {logits, mask})})));
  Write("rows.npy", RandomNpy({20, 8}, 2));
  EXPECT_THAT(Number(Report("quantize masked rows.npy --out q").Get("error")),
              AllOf(testing::Gt(0.001), testing::Lt(0.02)));
}

TEST_F(Quantizing, LayersStayInFloatOnRequest) {
  EXPECT_THAT(Opreg("quantize net samples --out q --keep-float stem,sum").out,
              AllOf(HasSubstr("2 in int8, 2 left"), HasSubstr("asked for:\n  stem, sum\n")));
  EXPECT_LT(RelativeError("net", "samples/0.npy"), 0.05);
}

TEST_F(Quantizing, NeverReplacesItsInput) {
  Execute("ln -s . here");
  Execute("ln -s net-symbol.json soft-symbol.json");
  Execute("ln net-0000.params hard-0000.params");
  const std::string before = Files();
  for (const char* prefix : {"net", "samples/../net", "here/net", "soft", "hard"}) {
    EXPECT_THAT(Failure(Str("quantize net samples --out ", prefix)),
                HasSubstr("would replace the model's own"));
  }
  EXPECT_EQ(Files(), before);
}

TEST_F(Quantizing, AFullDiskLeavesTheEarlierFiles) {
  Report("quantize net samples --out q");
  const std::string before = Files();
  const Result result =
      Execute(R"(sh -c "trap '' XFSZ; ulimit -f 1; opreg quantize net samples/0.npy --out q")");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("cannot write"));
  EXPECT_EQ(Files(), before);
}

TEST_F(Quantizing, BadInputIsExplainedAndWritesNothing) {
  Report("quantize net samples --out int8");
  Save("later", Classifier(), "0007");
  Write("empty/notes.txt", "no sample");
  Write("nan.npy", Npy("(1, 2)", {1, std::nan("")}));
  Write("huge.npy", Npy("(1, 2)", {3e38, 3e38}));
  Write("broken/a.npy", "");
  Write("other.nd", WriteArrays({{"image", Tensor::Random({1, 2}, 1)}}));
  Write("folder-symbol.json/file", "");
  const std::string before = Files();
  for (const auto& [arguments, message] : std::vector<std::pair<std::string, std::string>>{
           {"net absent.npy --out q", "cannot read 'absent.npy'"},
           {"net empty --out q", "the folder 'empty' has no JPEG"},
           {"net empty/notes.txt --out q", "'empty/notes.txt': expected"},
           {"net samples x.npy --out q", "sample 'x.npy': "},
           {"m x.npy nan.npy --out q", "sample 'nan.npy': element 1 of input 'data' is NaN"},
           {"m huge.npy --out q", "sample 'huge.npy' leads to NaN or infinity"},
           {"m broken --out q", "none of the samples can be read: 'broken/a.npy'"},
           {"m x.npy x.npy x.npy data=x.npy data=x.npy --out q",
            "3 with no name and 2 with 'data'"},
           {"m image=x.npy --out q", "no input 'image'"},
           {"m x.npy --out q --keep-float fcc", "no such layer (did you mean 'fc'?)"},
           {"m x.npy --out q --keep-float fc", "layer 'fc' stays in float32, because that was"},
           {"m other.nd --out q", "no input 'image'"},
           {"echo x.npy --out q", "nothing to quantise"},
           {"int8 samples --out q", "quantised already"},
           {"net samples --out q --tolerance 1e-6", "no layer can be int8"},
           {"net samples --out absent/q", "there is no folder 'absent'"},
           {"net samples --out samples/", "expected a prefix"},
           {"net samples --out later", "belongs to another model"},
           {"net samples --out folder", "not a plain file"}}) {
    EXPECT_THAT(Failure("quantize " + arguments), HasSubstr(message)) << arguments;
  }
  EXPECT_THAT(Failure("quantize net samples", 2), HasSubstr("--out"));
  EXPECT_EQ(Files(), before);
}

}  // namespace
}  // namespace opreg::test
