// A model keeps one copy of a large weight, and gets the original back from it when it must.
#include <gmock/gmock.h>

#include <thread>

#include "capi/predictor.h"
#include "support/net.h"

namespace opreg::test {
namespace {

class PackedWeightsTest : public testing::Test {
 protected:
  PackedWeightsTest() {
    const Net::Entry image =
        net.Op("Convolution", {net.Input("x", Tensor::Random({1, 128, 2, 2}, 1)), filters},
               {{"kernel", "(3,3)"}, {"pad", "(1,1)"}, {"num_filter", "130"}, {"no_bias", "1"}});
    net.Output(net.Op("FullyConnected", {image, matrix}, {{"num_hidden", "21"}, {"no_bias", "1"}}));
  }

  static int64_t SharedBytes(const Predictor& predictor) {
    int64_t bytes = 0;
    for (const Constant* constant : predictor.plan().first()->ListConstants()) {
      bytes += constant->bytes.size();
    }
    return bytes;
  }

  const Tensor filter_values = Tensor::Random({130, 128, 3, 3}, 2);
  const Tensor matrix_values = Tensor::Random({21, 520}, 3);
  Net net;
  const Net::Entry filters = net.Weight(filter_values, "filters");
  const Net::Entry matrix = net.Weight(matrix_values, "matrix");
};

TEST_F(PackedWeightsTest, AreHeldOnce) {
  const Predictor predictor = net.MakePredictor();
  EXPECT_LT(SharedBytes(predictor),
            1.2 * (filter_values.bytes.size() + matrix_values.bytes.size()));
}

TEST_F(PackedWeightsTest, GiveBackEveryBit) {
  const auto model = LoadedModel::Load(net.json(), net.params());
  const Predictor predictor = net.MakePredictor();
  for (const auto& [name, values] :
       {std::pair("arg:filters", filter_values), std::pair("arg:matrix", matrix_values)}) {
    const ConstantBytes& bytes = model->parameters().at(name).constant->bytes;
    EXPECT_NE(bytes.replacement(), nullptr) << name;
    EXPECT_EQ(std::memcmp(bytes.Borrow().get(), values.bytes.data(), bytes.size()), 0) << name;
  }
}

TEST_F(PackedWeightsTest, StayReadableAsOutputs) {
  net.Output(filters).Output(net.Op("negative", {net.Op("negative", {matrix})}));
  EXPECT_THAT(net.Run(), testing::ElementsAre(testing::_, filter_values, matrix_values));
}

TEST_F(PackedWeightsTest, ServePlansThatThreadsCompileAtOnce) {
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      threads.emplace_back(
          [&, i] { results[i] = net.Run(i % 2 == 0 ? Mode::kOptimized : Mode::kPortable).at(0); });
    }
  }
  for (const Tensor& result : results) EXPECT_TRUE(IsCloseToScale(result, results[1], 2e-5));
}

TEST(PackedWeights, AreReadInEachRunIfTheirScaleIsAnInput) {
  constexpr int64_t kChannels = 32;
  for (const auto& [side, groups] : {std::pair(1, 1), {3, 1}, {3, 2}, {3, 8}, {3, kChannels}}) {
    Net net;
    const Net::Entry image =
        net.Op("Convolution",
               {net.Input("x", Tensor::Random({1, kChannels, 26, 26}, 1)),
                net.Weight(Tensor::Random({kChannels, kChannels / groups, side, side}, 2))},
               {{"kernel", Str(Ints{side, side})},
                {"num_filter", Str(kChannels)},
                {"num_group", Str(groups)},
                {"no_bias", "1"}});
    const Net::Entry gamma = net.Input("gamma", Tensor::Random({kChannels}, 3));
    const Net::Entry ones = net.Weight(Tensor::Of({kChannels}, std::vector<double>(kChannels, 1)));
    net.Output(net.Op("BatchNorm", {image, gamma, ones, ones, ones}, {{"fix_gamma", "0"}}));
    EXPECT_TRUE(IsCloseToScale(net.Run().at(0), net.Run(Mode::kPortable).at(0), 2e-5))
        << side << " " << groups;
  }
}

class ConvertedWeightsTest : public testing::TestWithParam<DType> {
 protected:
  // As MXNet's AMP leaves a layer: the file has float32, and casts come before it.
  Net::Entry Cast(Net::Entry x) { return net.Op("amp_cast", {x}, {{"dtype", Str(GetParam())}}); }

  const Tensor filters = Tensor::Random({64, 256, 1, 1}, 2);
  const Tensor matrix = Tensor::Random({64, 256}, 3);
  Net net;
};

TEST_P(ConvertedWeightsTest, AreHeldOnlyAsSavedAndAsPacked) {
  const Net::Entry image =
      net.Op("Convolution",
             {Cast(net.Input("x", Tensor::Random({1, 256, 2, 2}, 1))), Cast(net.Weight(filters))},
             {{"kernel", "(1,1)"}, {"num_filter", "64"}, {"no_bias", "1"}});
  net.Output(net.Op("FullyConnected", {image, Cast(net.Weight(matrix))},
                    {{"num_hidden", "64"}, {"no_bias", "1"}}));
  const Predictor predictor = net.MakePredictor();
  const auto model = LoadedModel::Load(net.json(), net.params());
  HashSet<const Constant*> held = predictor.plan().first()->ListConstants();
  for (const auto& [name, array] : model->parameters()) held.insert(array.constant.get());
  int64_t bytes = 0;
  for (const Constant* constant : held) bytes += constant->bytes.size();
  EXPECT_LT(bytes, 2.1 * (filters.bytes.size() + matrix.bytes.size()));
}

TEST_P(ConvertedWeightsTest, StayReadableAsOutputsAndAsOperands) {
  const Net::Entry weight = Cast(net.Weight(matrix));
  net.Output(weight).Output(net.Op("elemwise_add", {weight, Cast(net.Input("x", matrix))}));
  net.Output(Cast(
      net.Op("Reshape", {net.Op("Cast", {weight}, {{"dtype", "float64"}})}, {{"shape", "(-1,)"}})));
  EXPECT_EQ(net.Run(), net.Run(Mode::kPortable));
}

// Converting for whoever asks would recurse through all of them.
TEST_P(ConvertedWeightsTest, AreFoldedAtOnceAfterManyCasts) {
  Net::Entry weight = net.Weight(Tensor::Of({1}, {3}));
  for (int i = 0; i < 3; ++i) weight = net.Op("Cast", {Cast(weight)}, {{"dtype", "float32"}});
  net.Output(net.Op("elemwise_add", {weight, net.Input("x", Tensor::Of({1}, {4}))}));
  Predictor predictor = net.MakePredictor();
  EXPECT_EQ(Forward(predictor).at(0), Tensor::Of({1}, {7}));
  for (const Constant* constant : predictor.plan().first()->ListConstants()) {
    EXPECT_EQ(constant->bytes.replacement(), nullptr);
  }
}

INSTANTIATE_TEST_SUITE_P(, ConvertedWeightsTest,
                         testing::Values(DType::kFloat16, DType::kBfloat16));

}  // namespace
}  // namespace opreg::test
