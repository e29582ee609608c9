// Small models and files, and a fixture that runs `opreg` on them.
#ifndef OPREG_TESTS_CLI_FIXTURE_H_
#define OPREG_TESTS_CLI_FIXTURE_H_

#include <gmock/gmock.h>

#include "cli/shell.h"
#include "format/json.h"
#include "format/npy.h"
#include "support/net.h"

namespace opreg::test {

inline double Number(const Json& json) { return std::stod(json.text); }

// One member of each item of an array.
inline std::vector<std::string> Column(const Json& array, std::string_view key) {
  std::vector<std::string> texts;
  texts.reserve(array.items.size());
  for (const Json& item : array.items) texts.push_back(item.Get(key).text);
  return texts;
}

inline std::string ShapeOf(const Json& value) {
  Shape shape;
  for (const Json& extent : value.Get("shape").items) shape.Append(extent.integer);
  return Str(shape);
}

inline std::string Npy(const std::string& shape, const std::vector<double>& elements) {
  const std::string header = "{'descr': '<f8', 'fortran_order': False, 'shape': " + shape + "}\n";
  const std::string version_and_size = {1, 0, static_cast<char>(header.size()), 0};
  return Str(kNpyMagic, version_and_size, header,
             Tensor::Of({std::ssize(elements)}, elements, DType::kFloat64).bytes);
}

// Three classes, with the scores (x0, x1, x0 + x1) + bias.
inline Net Classifier(double bias = 0) {
  Net net;
  net.Output(
      net.Op("FullyConnected",
             {net.Variable("data"), net.Weight(Tensor::Of({3, 2}, {1, 0, 0, 1, 1, 1}), "fc_weight"),
              net.Weight(Tensor::Of({3}, {bias, bias, bias}), "fc_bias")},
             {{"num_hidden", "3"}}, "fc"));
  return net;
}

inline Net Echo(const AttrDict& input = {}, const std::string& name = "echo") {
  Net net;
  net.Output(net.Op("_copy", {net.Variable("data", input)}, {}, name));
  return net;
}

// It accepts only pictures of 28 x 28 with one channel.
inline Net LeNet(bool channels_last = false) {
  Net net;
  auto x = net.Variable("data");
  if (channels_last) x = net.Op("transpose", {x}, {{"axes", "(0,3,1,2)"}});
  x = net.Op("Convolution", {x, net.Weight(Tensor::Random({2, 1, 3, 3}, 1), "conv_weight")},
             {{"kernel", "(3,3)"}, {"num_filter", "2"}, {"no_bias", "1"}}, "conv");
  x = net.Op("relu", {x}, {}, "relu");
  x = net.Op("FullyConnected", {x, net.Weight(Tensor::Random({10, 2 * 26 * 26}, 2), "fc_weight")},
             {{"num_hidden", "10"}, {"no_bias", "1"}}, "fc");
  net.Output(net.Op("SoftmaxOutput", {x, net.Variable("softmax_label")}, {}, "softmax"));
  return net;
}

class Cli : public testing::Test, protected Shell {
 protected:
  Cli() {
    Save("m", Classifier());
    Save("echo", Echo());
    Write("x.npy", Npy("(1, 2)", {1, 2}));
  }

  void Save(const std::string& prefix, const Net& net, const std::string& epoch = "0000") {
    Write(prefix + "-symbol.json", net.json());
    Write(Str(prefix, "-", epoch, ".params"), net.params());
  }

  Result Opreg(const std::string& arguments, int status = 0) {
    Result result = Execute("opreg " + arguments);
    EXPECT_EQ(result.status, status) << "opreg " << arguments << "\n" << result.err;
    return result;
  }
  Json Report(const std::string& arguments, int status = 0) {
    const std::string out = Opreg(arguments + " --json", status).out;
    EXPECT_TRUE(IsStrictJson(out)) << out;
    return ParseJson(DelimitJsonObject(out.c_str()));
  }
  Json RunOnce(const std::string& arguments) { return Report("run --repeat 1 " + arguments); }
  std::string Failure(const std::string& arguments, int status = 1) {
    const Result result = Opreg(arguments, status);
    EXPECT_EQ(result.out, "");
    return result.err;
  }

  // The first output, through --save.
  Tensor Output(const std::string& arguments) {
    RunOnce(arguments + " --save out");
    const Value array = ReadNpy(Read("out0.npy"));
    const auto* bytes = reinterpret_cast<const char*>(array.constant->bytes.data());
    return {array.shape, array.dtype, std::string(bytes, array.bytes())};
  }
  std::vector<double> Elements(const std::string& arguments) {
    return Output(arguments).elements();
  }
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_CLI_FIXTURE_H_
