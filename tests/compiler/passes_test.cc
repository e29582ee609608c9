// What the passes make of particular graphs.
#include <gmock/gmock.h>

#include "capi/predictor.h"
#include "opreg/params.h"
#include "support/net.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kChannels = 8;

class Passes : public testing::Test {
 protected:
  Net::Entry Weight(const Shape& shape, float low = -1) {
    return net.Weight(Tensor::Random(shape, ++seed, low));
  }
  Net::Entry Image() {
    return net.Input("data", Tensor::Random(Shape{2, kChannels}.Append(extents), 0));
  }
  Net::Entry Conv(Net::Entry x) {
    const Shape kernel = Shape::OfRank(extents.rank(), 1);
    return net.Op("Convolution",
                  {x, Weight(Shape{kChannels, kChannels}.Append(kernel)), Weight({kChannels})},
                  {{"kernel", Str(kernel)}, {"num_filter", Str(kChannels)}});
  }
  Net::Entry Norm(Net::Entry x) {
    return net.Op("BatchNorm",
                  {x, Weight({kChannels}), Weight({kChannels}), Weight({kChannels}),
                   Weight({kChannels}, 0.1F)},
                  {{"fix_gamma", "False"}});
  }
  Net::Entry Relu(Net::Entry x) { return net.Op("Activation", {x}, {{"act_type", "relu"}}); }

  // The operators that run, having checked that they compute what the portable plan does.
  std::vector<std::string> Steps() const {
    Predictor predictor = net.MakePredictor();
    const std::vector<Tensor> actual = Forward(predictor);
    const std::vector<Tensor> expected = net.Run(Mode::kPortable);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(IsCloseToScale(actual[i], expected[i], 1e-5));
    std::vector<std::string> steps;
    for (const Segment::Step& step : predictor.plan().first()->steps())
      steps.push_back(step.attrs->op->name);
    return steps;
  }

  Net net;
  Shape extents = {5, 6};  // Of Image().
  uint32_t seed = 0;
};

TEST_F(Passes, AResidualBlockIsTwoConvolutionsBetweenTwoTranspositions) {
  for (const Shape& pixels : {Shape{7}, Shape{5, 6}, Shape{3, 4, 5}}) {
    net = {};
    extents = pixels;
    const Net::Entry x = Image();
    const Net::Entry y = Norm(Conv(net.Op("Dropout", {Relu(Norm(Conv(x)))})));
    net.Output(Relu(net.Op("elemwise_add", {x, y})));
    EXPECT_THAT(Steps(), ElementsAre("transpose", "_opreg_conv", "_opreg_conv", "transpose"));
  }
}

TEST_F(Passes, SequencesAndVolumesStayChannelsLastBetweenConvolutions) {
  for (const Shape& pixels : {Shape{7}, Shape{3, 4, 5}}) {
    net = {};
    extents = pixels;
    const std::string kernel = Str(Ints(pixels.rank(), 2));
    Net::Entry x = net.Op("Pooling", {Conv(Image())}, {{"kernel", kernel}});
    x = net.Op("Deconvolution",
               {x, Weight(Shape{kChannels, 16}.Append(Shape::OfRank(pixels.rank(), 2)))},
               {{"kernel", kernel}, {"num_filter", "16"}});
    x = net.Op("split", {x}, {{"num_outputs", "2"}});
    x = net.Op("elemwise_mul", {x, net.Op("sigmoid", {x[1]})});
    x = net.Op("Concat", {x, x}, {{"num_args", "2"}, {"dim", "2"}});
    net.Output(Conv(net.Op("slice_axis", {x}, {{"axis", "2"}, {"begin", "1"}, {"end", "-2"}})));
    EXPECT_THAT(Steps(), testing::Contains("transpose").Times(2));
  }
}

// As an image it has a leading axis more, so its channels are the height.
TEST_F(Passes, ASequenceIsTransposedAnewForAnImageThatItIsBroadcastTo) {
  extents = {kChannels, 6};
  const Net::Entry image = Conv(Image());
  extents = {6};
  const Net::Entry sequence = Conv(net.Input("more", Tensor::Random({kChannels, kChannels, 6}, 9)));
  net.Output(net.Op("broadcast_mul", {image, sequence}));
  EXPECT_THAT(Steps(), testing::Contains("broadcast_mul"));
}

TEST_F(Passes, AValueWithAnotherUserIsNotFusedAway) {
  const Net::Entry conv = Conv(Image());
  net.Output(net.Op("elemwise_mul", {conv, Relu(Norm(conv))}));
  EXPECT_THAT(Steps(), ElementsAre("transpose", "_opreg_conv", "_opreg_scale_shift", "elemwise_mul",
                                   "transpose"));
}

TEST_F(Passes, AnEpilogueKeepsItsOrder) {
  const Net::Entry x = Image();
  net.Output(Norm(net.Op("elemwise_add", {Conv(x), x})));
  net.Output(net.Op("elemwise_add", {Relu(Conv(x)), x}));
  EXPECT_THAT(Steps(), testing::IsSupersetOf({"_opreg_scale_shift", "elemwise_add"}));
}

TEST_F(Passes, WhatDependsOnlyOnWeightsIsComputedOnce) {
  const Net::Entry table = net.Op("exp", {net.Op("transpose", {Weight({6, 5})})});
  net.Output(net.Op("broadcast_mul", {Image(), table}));
  EXPECT_THAT(Steps(), ElementsAre("broadcast_mul"));
}

TEST_F(Passes, ANewSizeIsNotRewrittenAgainUnlessThatCouldDiffer) {
  const Net::Entry x = Image();
  const Net::Entry means = net.Op("Pooling", {x}, {{"global_pool", "1"}, {"pool_type", "avg"}});
  net.Output(net.Op("broadcast_add", {Relu(Norm(Conv(x))), means}));
  net.Output(net.Op("broadcast_add", {Norm(Conv(x)), means}));
  const Predictor first = net.MakePredictor();
  const auto shares_nodes = [&](const Shape& shape) {
    return first.Reshaped({{"data", shape}}).plan().first()->steps().back().attrs ==
           first.plan().first()->steps().back().attrs;
  };
  EXPECT_TRUE(shares_nodes({7, kChannels, 30, 2}));
  EXPECT_FALSE(shares_nodes({2, kChannels, 1, 1}));  // The means could be a residual.
}

TEST_F(Passes, AChainNeedsMemoryForTwoValues) {
  Net::Entry x = Image();
  for (int i = 0; i < 30; ++i) x = net.Op("tanh", {Conv(x)});
  const int64_t one = Aligned(net.inputs().at("data").shape.size() * sizeof(float));
  EXPECT_LT(net.Output(x).MakePredictor().plan().first()->arena_bytes(), 3 * one);
}

TEST_F(Passes, AViewKeepsItsInputFromBeingOverwritten) {
  const Net::Entry x = net.Op("negative", {net.Input("data", Tensor::Of({1, 2}, {1, 2}))});
  net.Output(net.Op("Reshape", {x}, {{"shape", "(2,)"}})).Output(net.Op("square", {x}));
  EXPECT_THAT(net.Run(), ElementsAre(Tensor::Of({2}, {-1, -2}), Tensor::Of({1, 2}, {1, 4})));
}

TEST_F(Passes, ShapesFlowBackwards) {
  const Net::Entry state = net.Variable("state", {{"__shape__", "(0, 3)"}});
  const Net::Entry hidden =
      net.Op("FullyConnected", {net.Op("tanh", {state}), net.Variable("weight")},
             {{"num_hidden", "4"}, {"no_bias", "1"}});
  net.Output(net.Op("elemwise_add", {hidden, net.Input("data", Tensor::Random({7, 4}, 0))}));
  const Predictor predictor = net.MakePredictor();
  EXPECT_EQ(predictor.plan().variables().at("state").value.shape, Shape({7, 3}));
  EXPECT_EQ(predictor.plan().variables().at("weight").value.shape, Shape({4, 3}));
}

TEST_F(Passes, DtypesFlowBackwards) {
  net.Output(net.Op("elemwise_add", {net.Op("abs", {net.Variable("open")}), net.Variable("data")}));
  const Predictor predictor(
      LoadedModel::Load(net.json(), net.params()),
      {.shapes = {{"data", {2}}}, .dtypes = {{"data", DType::kInt32}, {"open", DType::kUnknown}}});
  EXPECT_EQ(predictor.plan().variables().at("open").value.dtype, DType::kInt32);
}

TEST_F(Passes, InputsOfTwoDtypesDoNotMix) {
  net.Output(net.Op("elemwise_add", {net.Input("a", Tensor::Of({1}, {1})),
                                     net.Input("b", Tensor::Of({1}, {1}, DType::kFloat64))}));
  EXPECT_THAT(ErrorOf([&] { net.Run(); }),
              HasSubstr("input 'rhs' (variable 'b') has dtype float64, but float32 is expected"));
}

TEST_F(Passes, RareDtypesKeepTheirArithmetic) {
  const Tensor big = Tensor::Of({2}, {16777217, -7}, DType::kInt32);
  EXPECT_EQ(RunOp("elemwise_div", {big, Tensor::Of({2}, {1, 2}, DType::kInt32)}),
            Tensor::Of({2}, {16777217, -3}, DType::kInt32));
  const Tensor bytes = Tensor::Of({2}, {200, 5}, DType::kUint8);
  EXPECT_EQ(RunOp("_mul_scalar", {bytes}, {{"scalar", "2.5"}}),
            Tensor::Of({2}, {144, 10}, DType::kUint8));
  EXPECT_EQ(RunOp("_mul_scalar", {bytes}, {{"scalar", "2.5"}, {"is_int", "False"}}),
            Tensor::Of({2}, {500, 12.5}, DType::kFloat64));
}

TEST_F(Passes, APlanBeyondTheLimitIsRefusedBeforeItAllocates) {
  net.Output(net.Op("exp", {net.Variable("data")}));
  const auto create = [&] {
    Predictor(LoadedModel::Load(net.json(), net.params()),
              {.shapes = {{"data", {1 << 17, 1 << 17}}}});
  };
  EXPECT_THAT(ErrorOf(create), HasSubstr("bytes of memory; the limit is"));
}

}  // namespace
}  // namespace opreg::test
