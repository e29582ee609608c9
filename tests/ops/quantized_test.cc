// The conformance cases check whole int8 models to 5%. These check the integers themselves, and the
// operators that have no cases. Unless a test says otherwise, the values are MXNet 1.9.1's.
#include <gmock/gmock.h>

#include <cmath>

#include "opreg/error.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Row(const std::vector<double>& elements, DType dtype = DType::kFloat32) {
  return Tensor::Of({1, std::ssize(elements)}, elements, dtype);
}
Tensor Int8(const std::vector<double>& elements) { return Row(elements, DType::kInt8); }
Tensor Uint8(const std::vector<double>& elements) { return Row(elements, DType::kUint8); }
Tensor Int32(const std::vector<double>& elements) { return Row(elements, DType::kInt32); }
Tensor Bound(double value) { return Tensor::Of({1}, {value}); }
Tensor Image(Tensor tensor, const Shape& shape) {
  tensor.shape = shape;
  return tensor;
}

std::vector<Tensor> Quantized(const std::string& op, std::vector<Tensor> inputs,
                              const std::vector<double>& bounds, const AttrDict& attrs = {}) {
  for (const double bound : bounds) inputs.push_back(Bound(bound));
  Net net;
  std::vector<Net::Entry> entries;
  entries.reserve(inputs.size());
  for (const Tensor& input : inputs) entries.push_back(net.Input(Str("x", entries.size()), input));
  const auto node = net.Op(op.starts_with('_') ? op : "_contrib_" + op, entries, attrs);
  net.Output(node);
  if (!attrs.contains("enable_float_output")) net.Output(node[1]).Output(node[2]);
  std::vector<Tensor> outputs = net.Run();
  EXPECT_EQ(outputs, net.Run(Mode::kPortable));
  return outputs;
}

auto Gives(const Tensor& integers, double low, double high) {
  return ElementsAre(integers, Bound(low), Bound(high));
}

AttrDict Calibrated(double low, double high, AttrDict attrs = {}) {
  attrs.insert({{"min_calib_range", Str(low)}, {"max_calib_range", Str(high)}});
  return attrs;
}

TEST(Quantize, EachVersionHasItsOwnScale) {
  const Tensor x = Row({-3, -2, -1.99, -0.5, 0, 0.3, 1.7, 1.99, 3});
  EXPECT_THAT(Quantized("quantize", {x}, {-1, 2}, {{"out_type", "int8"}}),
              Gives(Int8({-128, -127, -126, -32, 0, 19, 108, 126, 127}), -2, 2));
  EXPECT_THAT(Quantized("quantize", {x}, {1, 2}),
              Gives(Uint8({0, 0, 0, 0, 0, 38, 217, 254, 255}), 1, 2));
  EXPECT_THAT(Quantized("quantize_v2", {x}, {}, Calibrated(-1, 2)),
              Gives(Int8({-128, -128, -127, -32, 0, 19, 108, 127, 127}), -2, 2));
}

TEST(Quantize, MeasuresTheRangeWithoutCalibration) {
  const Tensor x = Row({-2, 0.5, 1.3, 4});
  EXPECT_THAT(Quantized("quantize_v2", {x}, {}), Gives(Int8({-64, 16, 41, 127}), -4, 4));
  EXPECT_THAT(Quantized("quantize_v2", {x}, {}, {{"out_type", "uint8"}}),
              Gives(Uint8({0, 32, 83, 255}), -2, 4));
  EXPECT_THAT(Quantized("quantize_v2", {Int8({1, 2})}, {}), Gives(Int8({1, 2}), -127.5, 127.5));
}

TEST(Quantize, IsDefinedWhereMxnetIsNot) {
  EXPECT_EQ(Quantized("quantize_v2", {Row({0, 0})}, {})[0], Int8({0, 0}));
  EXPECT_EQ(Quantized("quantize_v2", {Row({NAN, INFINITY, -1e38})}, {}, Calibrated(-1, 1))[0],
            Int8({0, 127, -128}));
}

TEST(Requantize, NarrowsToTheCalibratedOrMeasuredRange) {
  const Tensor x = Int32({-0x1p30, 1e8, 1e9});
  EXPECT_THAT(Quantized("requantize", {x}, {-4, 4}), Gives(Int8({-127, 12, 118}), -2, 2));
  EXPECT_THAT(Quantized("requantize", {x}, {-4, 4}, Calibrated(0, 2, {{"out_type", "auto"}})),
              Gives(Uint8({0, 24, 237}), 0, 2));
}

TEST(QuantizedLayers, AddAndConcatRescale) {
  const std::vector<double> bounds = {-1, 2, -3, 3};
  const auto wide = Quantized("quantized_elemwise_add", {Int8({100, 3}), Int8({50, 7})}, bounds);
  EXPECT_TRUE(IsClose(wide[0], Int32({1179010560, 90952240}), 1e-6, 0));
  EXPECT_EQ(wide[2], Bound(5));
  EXPECT_THAT(Quantized("quantized_elemwise_add", {Uint8({100, 3}), Int8({50, 7})}, bounds,
                        Calibrated(-1, 3)),
              Gives(Int8({83, 8}), -1, 3));
  EXPECT_THAT(Quantized("quantized_concat", {Int8({100, 3}), Uint8({50, 8})}, {-1, 2, 0, 3},
                        {{"num_args", "2"}}),
              Gives(Int8({67, 2, 25, 4}), -1, 3));
}

TEST(QuantizedLayers, MultiplicationHasThreeKindsOfOutput) {
  const auto multiply = [](const AttrDict& attrs) {
    return Quantized("quantized_elemwise_mul", {Int8({100, 33, 77}), Int8({50, 27, -50})},
                     {-1, 2, -3, 3}, attrs);
  };
  const auto wide = multiply({});
  EXPECT_EQ(wide[0], Int32({5000, 891, -3850}));
  EXPECT_TRUE(IsClose(wide[2], Bound(798865.5), 1e-6, 0));
  EXPECT_THAT(multiply(Calibrated(-1, 7)), Gives(Int8({33, 5, -25}), -1, 7));
  EXPECT_TRUE(IsClose(multiply({{"enable_float_output", "True"}})[0],
                      Row({1.8454441, 0.32885814, -1.4209919}), 1e-6, 0));
}

// MXNet's convolution misreads uint8 data and the bias, so it is held to the dense layer's values.
TEST(QuantizedLayers, ConvolutionAndFullyConnectedSumProducts) {
  const Tensor bias = Image(Int8({11}), {1});
  const std::vector<double> bounds = {-1, 2, -3, 3, -5, 5};
  const auto dense = Quantized("quantized_fully_connected", {Uint8({100, 3}), Int8({50, 7}), bias},
                               bounds, {{"num_hidden", "1"}});
  EXPECT_EQ(dense[0], Int32({7363}));
  EXPECT_TRUE(IsClose(dense[1], Bound(-397866.375), 1e-6, 0));
  const Shape shape = {1, 2, 1, 1};
  EXPECT_THAT(Quantized("quantized_conv",
                        {Image(Uint8({100, 3}), shape), Image(Int8({50, 7}), shape), bias}, bounds,
                        {{"num_filter", "1"}, {"kernel", "(1,1)"}}),
              ElementsAre(Image(dense[0], {1, 1, 1, 1}), dense[1], dense[2]));
}

TEST(QuantizedLayers, PoolingAndEmbeddingKeepTheRange) {
  EXPECT_THAT(Quantized("quantized_pooling", {Image(Int8({1, 2, 2, 3, 7, 9}), {1, 1, 1, 6})},
                        {-1, 2}, {{"kernel", "(1,2)"}, {"stride", "(1,2)"}, {"pool_type", "avg"}}),
              Gives(Image(Int8({2, 2, 8}), {1, 1, 1, 3}), -1, 2));
  EXPECT_THAT(Quantized("quantized_embedding", {Row({1, 5, -1}), Image(Int8({1, 2, 3, 4}), {2, 2})},
                        {-1, 2}, {{"input_dim", "2"}, {"output_dim", "2"}}),
              Gives(Image(Int8({3, 4, 3, 4, 1, 2}), {1, 3, 2}), -1, 2));
}

TEST(QuantizedLayers, AttentionIsThatOfTheRealValues) {
  const Tensor qkv = Image(Int8({1, -2, 3, 4, 5, -6}), {2, 1, 3});
  const AttrDict attrs = {{"heads", "1"}, {"quantized", "1"}, {"enable_float_output", "1"}};
  const Tensor scores = Tensor::Of({1, 2, 2}, {-2, 5, -8, 20});
  EXPECT_EQ(Quantized("_sg_mkldnn_selfatt_qk", {qkv}, {0, 127.5}, attrs)[0], scores);
  EXPECT_EQ(Quantized("_sg_mkldnn_selfatt_valatt", {qkv, Image(Uint8({1, 0, 1, 2}), {1, 2, 2})},
                      {0, 127.5, 0, 255.5}, attrs)[0],
            Tensor::Of({2, 1, 1}, {3, -9}));
}

TEST(QuantizedLayers, RefuseWhatCannotBeQuantized) {
  const auto refusal = [](const char* op, const Tensor& x, const AttrDict& attrs) {
    return ErrorOf([&] { Quantized(op, {x}, {0, 1}, attrs); });
  };
  EXPECT_THAT(refusal("quantized_flatten", Row({1}), {}), HasSubstr("must be quantised"));
  EXPECT_THAT(refusal("quantized_act", Int8({1}), {{"act_type", "tanh"}}), HasSubstr("only relu"));
  EXPECT_THAT(refusal("quantized_act", Int8({1}), {{"act_type", "relu"}, {"slop", "1"}}),
              HasSubstr("unknown attribute 'slop'"));
  EXPECT_THAT(refusal("_sg_mkldnn_conv", Int8({1}), {}), HasSubstr("needs 1 subgraph"));
}

}  // namespace
}  // namespace opreg::test
