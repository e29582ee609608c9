// The passes of the CPU back end, and the kernels of the nodes that they make.
#include "backends/tuned_kernels.h"
#include "base/cpu_count.h"

namespace opreg::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

class Fusions : public TunedKernels {
 protected:
  struct Image {
    Net::Entry entry;
    int64_t channels;
  };
  struct Layer {
    int64_t filters;  // 0 for depthwise.
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilate = 1;
    int64_t pad = kernel / 2 * dilate;
  };

  Image Input(const Shape& shape) { return {net.Input("data", Random(shape)), shape[1]}; }

  Image Convolve(const Image& x, const Layer& layer) {
    const int64_t filters = layer.filters > 0 ? layer.filters : x.channels;
    const int64_t groups = layer.filters > 0 ? 1 : x.channels;
    const Tensor weight = Random({filters, x.channels / groups, layer.kernel, layer.kernel});
    return {net.Op("Convolution", {x.entry, net.Weight(weight), net.Weight(Random({filters}))},
                   {{"kernel", Str(Ints(2, layer.kernel))},
                    {"stride", Str(Ints(2, layer.stride))},
                    {"dilate", Str(Ints(2, layer.dilate))},
                    {"pad", Str(Ints(2, layer.pad))},
                    {"num_filter", Str(filters)},
                    {"num_group", Str(groups)}}),
            filters};
  }
  Image Relu(const Image& x) { return {net.Op("relu", {x.entry}), x.channels}; }
  Image Add(const Image& a, const Image& b) {
    return {net.Op("elemwise_add", {a.entry, b.entry}), a.channels};
  }
  Image Join(const Image& a, const Image& b) {
    return {net.Op("Concat", {a.entry, b.entry}, {{"num_args", "2"}}), a.channels + b.channels};
  }
  Image Normalize(const Image& x) {
    std::vector inputs = {x.entry};
    for (const float low : {-1.0F, -1.0F, -1.0F, 0.5F}) {
      inputs.push_back(net.Weight(Random({x.channels}, low)));
    }
    return {net.Op("BatchNorm", inputs, {{"fix_gamma", "0"}}), x.channels};
  }

  // Rows of 27 pixels, and enough of them that an image of `channels` leaves the cache.
  static Shape Tall(int64_t batch, int64_t input_channels, int64_t channels) {
    const int64_t row_bytes = 27 * channels * int64_t{sizeof(float)};
    return {batch, input_channels, SecondLevelCacheBytes() / 2 / row_bytes / batch + 2, 27};
  }

  // The steps other than transpositions, once the results have been checked.
  std::vector<Segment::Step> Steps(const Image& output) {
    net.Output(output.entry);
    Check(net, "_opreg");
    std::vector<Segment::Step> steps = net.MakePredictor().plan().first()->steps();
    std::erase_if(steps, [](const auto& step) { return step.attrs->op->name == "transpose"; });
    return steps;
  }
  Names Operators(const Image& output) {
    Names names;
    for (const Segment::Step& step : Steps(output)) names.push_back(step.attrs->op->name);
    return names;
  }

  Net net = NewNet();
};

TEST_P(Fusions, AnInvertedResidualBlockIsOneStep) {
  const Image x = Convolve(Input(Tall(2, 2, 21)), {3});
  const Image y = Convolve(Relu(Convolve(Relu(Convolve(x, {21})), {0, 3})), {3});
  EXPECT_THAT(Operators(Add(x, y)), ElementsAre("_opreg_conv", "_opreg_pipeline"));
}

TEST_P(Fusions, AFirstLayerFeedsPoolingRowByRow) {
  const Image x = Relu(Convolve(Input(Tall(3, 1, 17)), {17, 3}));
  const Net::Entry pooled = net.Op(
      "Pooling", {x.entry},
      {{"kernel", "(3,2)"}, {"stride", "(2,1)"}, {"pad", "(1,0)"}, {"pooling_convention", "full"}});
  EXPECT_THAT(Operators({pooled, 17}), ElementsAre("_opreg_pipeline"));
}

TEST_P(Fusions, WindowsOfAnyKindFollowEachOther) {
  const Image x = Convolve(Input(Tall(2, 9, 9)), {0, 3, 1, 2});
  const Image y = Convolve(Convolve(x, {0, 2, 1, 1, 13}), {0, 3, 2});
  EXPECT_THAT(Operators(y), ElementsAre("_opreg_pipeline"));
}

TEST_P(Fusions, AnImageWithAnotherReaderIsWrittenOut) {
  const Image x = Convolve(Input(Tall(1, 2, 16)), {16});
  EXPECT_THAT(Operators(Add(x, Convolve(x, {0, 3}))), ElementsAre("_opreg_conv", "_opreg_conv"));
}

TEST_P(Fusions, NestedConcatenationsAreOne) {
  const Image x = Convolve(Input({2, 3, 5, 7}), {19});
  EXPECT_THAT(Operators(Join(Join(x, x), x)), ElementsAre("_opreg_conv", "_opreg_concat"));
}

// Its descriptor is a concatenation's, but its parts have no last axis to join.
TEST_P(Fusions, AStackIsNotTakenForAConcatenation) {
  const Net::Entry x = net.Input("data", Random({2, 3, 5}));
  const Net::Entry pair = net.Op("stack", {x, x}, {{"num_args", "2"}, {"axis", "-1"}});
  Check(net.Output(net.Op("stack", {pair, pair}, {{"num_args", "2"}, {"axis", "-1"}})),
        "stack/simd");
}

TEST_P(Fusions, ADenseBlockJoinsOnlyWhatLeavesIt) {
  Image x = Convolve(Input({2, 3, 5, 7}), {19});
  for (int i = 0; i < 3; ++i) x = Join(x, Convolve(Relu(Normalize(x)), {5 + 16 * i}));
  EXPECT_THAT(Operators(x), ElementsAre("_opreg_conv", "_opreg_scale_shift", "_opreg_conv",
                                        "_opreg_joined_scale_shift", "_opreg_conv",
                                        "_opreg_joined_scale_shift", "_opreg_branches"));
}

TEST_P(Fusions, BranchesWriteIntoTheirConcatenation) {
  const Image x = Convolve(Input({2, 3, 12, 13}), {24});
  const Image left = Join(Relu(Convolve(x, {35, 3})), x);
  const Image right = Join(Add(x, Convolve(x, {24})), Convolve(x, {7}));
  EXPECT_THAT(Operators(Join(left, right)),
              ElementsAre("_opreg_conv", "_opreg_conv", "_opreg_branches"));
}

TEST_P(Fusions, PixelsThatAStrideSkipsAreNotComputed) {
  const Image x = Convolve(Input({1, 3, 9, 10}), {8});
  const Image block = Relu(Add(x, Convolve(Relu(Convolve(x, {4, 3})), {8})));
  const std::vector<Segment::Step> steps =
      Steps(Add(Convolve(block, {6, 1, 2}), Convolve(block, {6, 1, 2})));
  for (size_t i = 1; i < steps.size(); ++i) {
    EXPECT_EQ(steps[i].output_shapes[0].Slice(1, 3), Shape({5, 5})) << "step " << i;
  }
}

TEST_P(Fusions, ReadersWithDifferentStridesGetEveryPixel) {
  const Image x = Convolve(Input({1, 3, 4, 4}), {8, 3});
  const std::vector<Segment::Step> steps =
      Steps(Add(Convolve(x, {6, 1, 2}), Convolve(x, {6, 1, 3})));
  EXPECT_EQ(steps[0].output_shapes[0], Shape({1, 4, 4, 8}));
}

TEST_P(Fusions, AnAverageGoesBeforeALinearPointwiseConvolution) {
  const auto first_step = [&](const AttrDict& changes, bool rectifies) {
    net = NewNet();
    Image x = Normalize(Convolve(Input({2, 8, 7, 9}), {12}));
    if (rectifies) x = Relu(x);
    AttrDict pool = changes;
    pool.insert({{"pool_type", "avg"}, {"kernel", "(2,2)"}, {"stride", "(2,2)"}});
    return Operators({net.Op("Pooling", {x.entry}, pool), x.channels}).at(0);
  };
  EXPECT_EQ(first_step({}, false), "Pooling");
  EXPECT_EQ(first_step({{"global_pool", "1"}}, false), "Pooling");
  EXPECT_EQ(first_step({}, true), "_opreg_conv");
  EXPECT_EQ(first_step({{"pad", "(1,1)"}}, false), "_opreg_conv");
  EXPECT_EQ(first_step({{"pool_type", "max"}}, false), "_opreg_conv");
}

TEST_P(Fusions, AConvolutionDoesTheEvenPaddingWithZerosBeforeIt) {
  const auto operators = [&](AttrDict pad) {
    net = NewNet();
    pad.insert({{"mode", "constant"}, {"pad_width", "(0,0,0,0,1,1,2,2)"}});
    const Image x = Input({2, 8, 7, 9});
    return Operators(Convolve({net.Op("Pad", {x.entry}, pad), x.channels}, {0, 3, 2, 1, 0}));
  };
  EXPECT_THAT(operators({}), ElementsAre("_opreg_conv"));
  EXPECT_THAT(operators({{"constant_value", "1"}}), Contains("Pad"));
  EXPECT_THAT(operators({{"mode", "edge"}}), Contains("Pad"));
  EXPECT_THAT(operators({{"pad_width", "(0,0,0,0,0,1,0,1)"}}), Contains("Pad"));
}

TEST_P(Fusions, HardSwishInEitherOrderJoinsTheConvolution) {
  const Net::Entry x = HardSwish(net, Convolve(Input({1, 3, 4, 4}), {9}).entry);
  const Net::Entry y = Convolve({x, 9}, {5}).entry;
  const Net::Entry clipped = net.Op("clip", {net.Op("_plus_scalar", {y}, {{"scalar", "3.0"}})},
                                    {{"a_min", "0"}, {"a_max", "6"}});
  const Net::Entry z =
      net.Op("_div_scalar", {net.Op("broadcast_mul", {clipped, y})}, {{"scalar", "6"}});
  EXPECT_THAT(Operators({z, 5}), ElementsAre("_opreg_conv", "_opreg_conv"));
}

TEST_P(Fusions, AGateOfAnotherTensorIsNoHardSwish) {
  const Image x = Convolve(Input({1, 3, 4, 4}), {9});
  const Net::Entry clipped = net.Op("clip", {net.Op("_plus_scalar", {x.entry}, {{"scalar", "3"}})},
                                    {{"a_min", "0"}, {"a_max", "6"}});
  const Net::Entry gate = net.Op("_div_scalar", {clipped}, {{"scalar", "6"}});
  EXPECT_THAT(Operators({net.Op("elemwise_mul", {gate, Convolve(x, {9}).entry}), 9}),
              Contains("elemwise_mul"));
}

TEST_P(Fusions, ASmallRectifiedImageSkipsZerosInsteadOfTransforming) {
  const std::vector<Segment::Step> steps =
      Steps(Convolve(Relu(Convolve(Convolve(Input({1, 2, 7, 7}), {128}), {128, 3})), {130, 3}));
  EXPECT_EQ(steps.at(1).kernel.definition->name, "winograd");
  EXPECT_EQ(steps.at(2).kernel.definition->name, "gemm");
}

TEST_P(Fusions, AModelCannotNameAFusedNode) {
  for (const char* op : {"_opreg_pipeline", "_opreg_joined_scale_shift"}) {
    EXPECT_THAT(ErrorOf([&] { RunOp(op, {Random({2})}); }), testing::HasSubstr("made by a pass"));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Fusions, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
