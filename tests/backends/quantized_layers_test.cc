// The tensors of a quantised model stay 8-bit from layer to layer.
#include "backends/tuned_kernels.h"
#include "base/cpu_count.h"

namespace opreg::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Int8Layers : public TunedKernels {
 protected:
  using Entry = Net::Entry;

  static AttrDict Within(double bound, AttrDict attrs = {}) {
    attrs.insert({{"min_calib_range", Str(-bound)}, {"max_calib_range", Str(bound)}});
    return attrs;
  }
  Entry Input(const Shape& shape, double bound = 1, const char* dtype = "int8") {
    const Entry x = net.Input(Str("x", net.inputs().size()), Random(shape));
    return net.Op("_contrib_quantize_v2", {x}, Within(bound, {{"out_type", dtype}}));
  }
  Entry Quantize(Entry x) { return net.Op("_contrib_quantize_v2", {x}, Within(8)); }
  Entry Dequantize(Entry q) { return net.Op("_contrib_dequantize", {q, q[1], q[2]}); }

  // As in a fused layer of MXNet's. Returns reals.
  Entry Convolve(Entry q, const Shape& filters, int64_t stride = 1, int64_t groups = 1) {
    const Entry rows = net.Op("_opreg_quantize_rows", {net.Weight(Random(filters))});
    const int axes = filters.rank() - 2;
    return net.Op("Convolution", {Dequantize(q), net.Op("_opreg_dequantize_rows", {rows, rows[1]})},
                  {{"kernel", Str(Ints(axes, filters[2]))},
                   {"pad", Str(Ints(axes, filters[2] / 2))},
                   {"stride", Str(Ints(axes, stride))},
                   {"num_filter", Str(filters[0])},
                   {"num_group", Str(groups)},
                   {"no_bias", "1"}});
  }

  std::vector<Segment::Step> Steps() const { return net.MakePredictor().plan().first()->steps(); }
  // All but the conversions of the inputs, and transpositions.
  Names Operators() const {
    Names names;
    for (const Segment::Step& step : Steps()) names.push_back(step.attrs->op->name);
    std::erase(names, "transpose");
    for (size_t i = 0; i < net.inputs().size(); ++i) {
      if (const auto found = std::ranges::find(names, "_opreg_quantize"); found != names.end()) {
        names.erase(found);
      }
    }
    return names;
  }

  // A fused step rounds less on the way, so a result that is near a tie may go the other way.
  void ExpectNearlyThePortableBytes(const std::string& kernel) const {
    const std::vector<double> tuned = RunTuned(net, kernel).elements();
    std::vector<double> differences = net.Run(Mode::kPortable).at(0).elements();
    ASSERT_EQ(tuned.size(), differences.size());
    for (size_t i = 0; i < tuned.size(); ++i) differences[i] = std::abs(differences[i] - tuned[i]);
    EXPECT_THAT(differences, Each(testing::Le(1)));
    EXPECT_LE(std::ranges::count(differences, 1), std::ssize(tuned) / 100);
    EXPECT_GT(std::ranges::max(tuned) - std::ranges::min(tuned), 20);
  }

  Net net = NewNet();
};

// As in ResNet v1, where the next stage reads a quarter of the pixels.
TEST_P(Int8Layers, AResidualBlockSkipsUnreadPixels) {
  const Entry x = Input({1, 16, 8, 8}, 8);
  const Entry sum = net.Op("elemwise_add", {Convolve(x, {16, 16, 1, 1}), Dequantize(x)});
  net.Output(Convolve(Quantize(net.Op("relu", {sum})), {16, 16, 1, 1}, 2));

  std::vector<Shape> convolved;
  for (const Segment::Step& step : Steps()) {
    if (step.kernel.definition->name == "int8 gemm") convolved.push_back(step.output_shapes[0]);
  }
  EXPECT_THAT(convolved, ElementsAre(Shape{1, 4, 4, 16}, Shape{1, 4, 4, 16}));
  EXPECT_THAT(Operators(), Each(testing::Not(testing::EndsWith("quantize"))));
  Check(net, "_opreg_conv/int8");
}

TEST_P(Int8Layers, SequencesAndVolumesStayBytes) {
  for (const Shape& extents : {Shape{90}, Shape{4, 5, 6}}) {
    net = NewNet();
    const Shape filters = Shape{16, 16}.Append(Shape::OfRank(extents.rank(), 3));
    const Entry x = Input(Shape{2, 16}.Append(extents));
    net.Output(Quantize(Convolve(Quantize(net.Op("relu", {Convolve(x, filters)})), filters)));
    EXPECT_THAT(Operators(), ElementsAre("_opreg_conv", "_opreg_conv"));
    ExpectNearlyThePortableBytes("_opreg_conv/int8");
  }
}

TEST_P(Int8Layers, ASequenceIsPooledAsBytes) {
  const Entry x = Quantize(Convolve(Input({2, 16, 41}), {20, 16, 3}));
  net.Output(net.Op("_contrib_quantized_pooling", {x, x[1], x[2]},
                    {{"pool_type", "max"}, {"kernel", "(3,)"}, {"stride", "(2,)"}}));
  ExpectNearlyThePortableBytes("Pooling/int8 max");
}

// A second reader of each image keeps the layers apart, and their sums are exact either way.
TEST_P(Int8Layers, APipelineGivesTheBytesOfItsLayers) {
  for (const auto& [channels, side] : {std::pair{36, 3}, {18, 2}}) {
    net = NewNet();
    const Entry x = Input({2, 3, SecondLevelCacheBytes() / 4 / 25 / channels + 2, 25});
    const Entry wide = Quantize(Convolve(x, {channels, 3, 3, 3}));
    const Entry deep = Quantize(Convolve(wide, {channels, 1, side, side}, 1, channels));
    net.Output(Quantize(Convolve(deep, {33, channels, 1, 1})));
    EXPECT_THAT(Operators(), ElementsAre("_opreg_pipeline"));
    const Tensor whole = RunTuned(net, "_opreg_pipeline");
    net.Output(wide).Output(deep);
    EXPECT_THAT(Operators(), ElementsAre("_opreg_conv", "_opreg_conv", "_opreg_conv"));
    EXPECT_TRUE(whole == net.Run().at(0));
  }
}

TEST_P(Int8Layers, ALargeImageIsPooledRowByRow) {
  for (const char* type : {"max", "avg"}) {
    net = NewNet();
    const Entry x =
        Quantize(Convolve(Input({1, 2, SecondLevelCacheBytes() / 25 / 70, 25}), {70, 2, 1, 1}));
    net.Output(net.Op("_contrib_quantized_pooling", {x, x[1], x[2]},
                      {{"pool_type", type}, {"kernel", "(3,3)"}, {"stride", "(2,1)"}}));
    EXPECT_THAT(Operators(), ElementsAre("_opreg_pipeline"));
    ExpectNearlyThePortableBytes("_opreg_pipeline");
  }
}

TEST_P(Int8Layers, MaxPoolingComparesBytes) {
  for (const auto& [channels, dtype] : {std::pair{17, "int8"}, {70, "uint8"}}) {
    net = NewNet();
    const Entry x = Input({2, 9, 8, channels}, 1, dtype);
    net.Output(net.Op("_contrib_quantized_pooling", {x, x[1], x[2]},
                      {{"kernel", "(3,2)"},
                       {"stride", "(2,3)"},
                       {"pad", "(1,1)"},
                       {"layout", "NHWC"},
                       {"pooling_convention", "full"}}));
    EXPECT_TRUE(RunTuned(net, "Pooling/int8 max") == net.Run(Mode::kPortable).at(0));
  }
}

TEST_P(Int8Layers, MaxPoolingComparesBytesAlongOneLongRow) {
  net = NewNet();
  const Entry x = Input({2, 1, 401, 17}, 1, "int8");
  net.Output(
      net.Op("_contrib_quantized_pooling", {x, x[1], x[2]},
             {{"kernel", "(1,3)"}, {"stride", "(1,2)"}, {"pad", "(0,1)"}, {"layout", "NHWC"}}));
  EXPECT_TRUE(RunTuned(net, "Pooling/int8 max") == net.Run(Mode::kPortable).at(0));
}

TEST_P(Int8Layers, AConcatenationRescalesItsParts) {
  const Entry a = Input({7, 37}, 0.9);
  const Entry b = Input({7, 5}, 0.7, "uint8");
  const Entry c = Input({7, 600}, 0.53);
  net.Output(net.Op("_contrib_quantized_concat", {a, b, c, a[1], a[2], b[1], b[2], c[1], c[2]},
                    {{"num_args", "3"}}));
  EXPECT_THAT(Operators(), ElementsAre("_opreg_requantize"));
  ExpectNearlyThePortableBytes("_opreg_requantize");
}

TEST_P(Int8Layers, ASumTakesItsRelu) {
  const Entry a = Input({3, 5, 41}, 0.9);
  const Entry b = Input({3, 5, 41}, 0.7, "uint8");
  const Entry sum =
      net.Op("_contrib_quantized_elemwise_add", {a, b, a[1], a[2], b[1], b[2]}, Within(1.37));
  net.Output(net.Op("_contrib_quantized_act", {sum, sum[1], sum[2]}, {{"act_type", "relu"}}));
  EXPECT_THAT(Operators(), ElementsAre("_opreg_requantize"));
  ExpectNearlyThePortableBytes("_opreg_requantize");
}

TEST_P(Int8Layers, ABatchNormReadsBytes) {
  const Entry x = Input({30, 45});
  const auto statistic = [&] { return net.Weight(Random({45}, 0.5)); };
  net.Output(net.Op("_contrib_quantized_batch_norm",
                    {x, statistic(), statistic(), statistic(), statistic(), x[1], x[2]},
                    Within(2, {{"fix_gamma", "0"}})));
  EXPECT_THAT(Operators(), ElementsAre("_opreg_requantize"));
  ExpectNearlyThePortableBytes("_opreg_requantize");
}

TEST_P(Int8Layers, AttentionMultipliesIntegers) {
  for (const auto& [steps, width] : {std::pair{5, 3}, {37, 40}}) {
    const AttrDict attrs = {{"heads", "2"}, {"quantized", "1"}, {"enable_float_output", "1"}};
    net = NewNet();
    const Entry qkv = Input({steps, 3, 2 * 3 * width});
    Net scores = net;
    scores.Output(scores.Op("_sg_mkldnn_selfatt_qk", {qkv, qkv[1], qkv[2]}, attrs));
    Check(scores, "_opreg_int8_matmul");
    const Entry weights = Input({6, steps, steps}, 1, "uint8");
    net.Output(net.Op("_sg_mkldnn_selfatt_valatt",
                      {qkv, weights, qkv[1], qkv[2], weights[1], weights[2]}, attrs));
    Check(net, "_opreg_int8_matmul");
  }
}

TEST_P(Int8Layers, ABatchOfProductsMayBeTransposed) {
  const Entry a = Input({2, 33, 9});
  const Entry b = Input({2, 70, 33});
  net.Output(net.Op("batch_dot", {Dequantize(a), Dequantize(b)},
                    {{"transpose_a", "1"}, {"transpose_b", "1"}}));
  Check(net, "_opreg_int8_matmul");
}

INSTANTIATE_TEST_SUITE_P(Targets, Int8Layers, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
