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

INSTANTIATE_TEST_SUITE_P(, ConvertedWeightsTest,
                         testing::Values(DType::kFloat16, DType::kBfloat16));

}  // namespace
}  // namespace opreg::test
