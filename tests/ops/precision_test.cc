// Results that are right only if no digit is lost on the way.
#include <gmock/gmock.h>

#include <cmath>

#include "support/net.h"

namespace opreg::test {
namespace {

using testing::ElementsAre;

// Time stamps, with whole numbers of deviations from their means.
TEST(BatchNorm, SubtractsAMeanThatDwarfsTheDeviationFirst) {
  const Tensor mean = Tensor::Of({2}, {1.6e9, -1.7e9});
  const Tensor data = Tensor::Of({1, 2, 1, 2}, {1.6e9 + 384, 1.6e9 - 768, -1.7e9, -1.7e9 + 640});
  for (const Mode mode : {Mode::kOptimized, Mode::kPortable}) {
    for (const bool follows_convolution : {false, true}) {
      for (const bool is_fed : {false, true}) {
        Net net;
        Net::Entry x = net.Input("data", data);
        if (follows_convolution) {
          x = net.Op("Convolution", {x, net.Weight(Tensor::Of({2, 2, 1, 1}, {1, 0, 0, 1}))},
                     {{"kernel", "(1,1)"}, {"num_filter", "2"}, {"no_bias", "1"}});
        }
        net.Output(
            net.Op("BatchNorm",
                   {x, net.Weight(Tensor::Of({2}, {1, 3})), net.Weight(Tensor::Of({2}, {0.1, 0.2})),
                    is_fed ? net.Input("mean", mean) : net.Weight(mean),
                    net.Weight(Tensor::Of({2}, {384 * 384, 640 * 640}))},
                   {{"fix_gamma", "0"}}));
        EXPECT_TRUE(
            IsClose(net.Run(mode).at(0), Tensor::Of({1, 2, 1, 2}, {1.1, -1.9, 0.2, 3.2}), 0, 1e-6));
      }
    }
  }
}

TEST(BatchNorm, DoesNotJoinAConvolutionWhoseBiasRemovesAnOffset) {
  Net net;
  const auto one = [&](double value) { return net.Weight(Tensor::Of({1}, {value})); };
  const Net::Entry x =
      net.Op("Convolution",
             {net.Input("data", Tensor::Of({1, 1, 1, 2}, {1.6e9 + 384, 1.6e9 - 768})),
              net.Weight(Tensor::Of({1, 1, 1, 1}, {1})), one(-1.6e9)},
             {{"kernel", "(1,1)"}, {"num_filter", "1"}});
  net.Output(net.Op("BatchNorm", {x, one(1), one(0), one(0), one(384 * 384)}));
  EXPECT_TRUE(IsClose(net.Run().at(0), Tensor::Of({1, 1, 1, 2}, {1, -2}), 0, 1e-6));
}

// Each term alone is less than half a step of the bias.
TEST(FullyConnected, AddsALargeBiasLast) {
  for (const int64_t rows : {1, 7}) {
    Net net;
    net.Output(
        net.Op("FullyConnected",
               {net.Input("data", Tensor::Of({rows, 2048}, std::vector<double>(rows * 2048, 0.25))),
                net.Weight(Tensor::Of({200, 2048}, std::vector<double>(409600, 1))),
                net.Weight(Tensor::Of({200}, std::vector<double>(200, 1e7)))},
               {{"num_hidden", "200"}}));
    EXPECT_THAT(net.Run().at(0).elements(), testing::Each(1e7 + 512));
  }
}

// The values are MXNet's.
TEST(Bfloat16, MixedPrecisionRoundsToNearestEvenAndCastTruncates) {
  const Tensor x = Tensor::Of({5}, {1.007, -255.9, 1.00390625, 1.01171875, 3.4e38});
  const auto rounded = ElementsAre(1.0078125, -256, 1, 1.015625, INFINITY);
  EXPECT_THAT(RunOp("amp_cast", {x}, {{"dtype", "bfloat16"}}).elements(), rounded);
  EXPECT_THAT(RunOp("amp_multicast", {x, Tensor::Of({1}, {1}, DType::kBfloat16)},
                    {{"num_outputs", "2"}, {"cast_narrow", "1"}})
                  .elements(),
              rounded);
  EXPECT_THAT(RunOp("Cast", {x}, {{"dtype", "bfloat16"}}).elements(),
              ElementsAre(1, -255, 1, 1.0078125, 0x1.fep127));
  EXPECT_THAT(RunOp("amp_cast", {Tensor::Of({1}, {NAN})}, {{"dtype", "bfloat16"}}).elements(),
              ElementsAre(testing::IsNan()));
  EXPECT_THAT(RunOp("elemwise_add", {Tensor::Of({1}, {1}, DType::kBfloat16),
                                     Tensor::Of({1}, {0.007}, DType::kBfloat16)})
                  .elements(),
              ElementsAre(1.0078125));
}

}  // namespace
}  // namespace opreg::test
