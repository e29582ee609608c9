// A model keeps only the int8 of a weight that its quantised layers round.
#include <gmock/gmock.h>

#include "capi/predictor.h"
#include "support/net.h"

namespace opreg::test {
namespace {

class CompactWeightsTest : public testing::Test {
 protected:
  CompactWeightsTest() {
    const AttrDict dense = {{"num_hidden", "5"}, {"no_bias", "1"}};
    inner.Output(inner.Op("FullyConnected", {inner.Variable("data"), inner.Variable("w")}, dense));
    const Net::Entry x =
        net.Op("_contrib_quantize_v2", {net.Input("x", Tensor::Random({2, 9}, 1))});
    weight = net.Weight(Tensor::Random({5, 9}, 2), "w");
    net.Output(
        net.Op("_sg_mkldnn_fully_connected", {x, weight, x[1], x[2]},
               {{"quantized", "1"}, {"channel_wise_quantize", "1"}, {"enable_float_output", "1"}},
               "layer"));
  }

  std::string Json() const {
    std::string json = net.json();
    return json.insert(json.find(R"("name": "layer")"),
                       Str(R"("subgraphs": [)", inner.json(), "],"));
  }
  int64_t KeptBytes() const {
    const auto model = LoadedModel::Load(Json(), net.params());
    return HolderOf(*model->parameters().at("arg:w").constant)->bytes.size();
  }
  std::vector<Tensor> Run(Mode mode) const {
    return RunModel(Json(), net.params(), net.inputs(), mode);
  }

  Net inner;
  Net net;
  Net::Entry weight{};
};

TEST_F(CompactWeightsTest, GiveTheBitsOfTheWholeOnes) {
  EXPECT_EQ(KeptBytes(), 5 * 9);
  const Tensor tuned = Run(Mode::kOptimized).at(0);
  const Tensor portable = Run(Mode::kPortable).at(0);

  net.Output(net.Op("negative", {net.Op("negative", {weight})}));
  EXPECT_EQ(KeptBytes(), 5 * 9 * 4);
  EXPECT_THAT(Run(Mode::kOptimized), testing::ElementsAre(tuned, Tensor::Random({5, 9}, 2)));
  EXPECT_EQ(Run(Mode::kPortable).at(0), portable);
}

TEST_F(CompactWeightsTest, CanBeReplacedAndReshaped) {
  Predictor predictor = MakePredictor(Json(), net.params(), net.inputs());
  const Tensor before = Forward(predictor).at(0);
  Predictor reshaped = predictor.Reshaped({{"x", {2, 3, 3}}});
  EXPECT_EQ(Forward(reshaped).at(0), before);
  for (const int seed : {3, 2}) {  // The second time, it is fed like an input.
    predictor.SetInput("w", Tensor::Random({5, 9}, seed).bytes.data(), 45);
    EXPECT_EQ(Forward(predictor).at(0) == before, seed == 2);
  }
}

}  // namespace
}  // namespace opreg::test
