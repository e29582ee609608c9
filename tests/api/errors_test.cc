// Errors speak of the user's model, and keep their class on the way up.
#include "api/models.h"

namespace opreg::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// For images of three channels and 4 by 4 pixels.
Net ImageModel(const Shape& filters = {2, 3, 1, 1}) {
  Net net;
  const Net::Entry scaled = net.Op("_mul_scalar", {net.Variable("image")}, {{"scalar", "2"}});
  const Net::Entry conv =
      net.Op("Convolution", {scaled, net.Weight(Tensor::Random(filters, 1), "w")},
             {{"kernel", "(1,1)"}, {"num_filter", "2"}, {"no_bias", "1"}}, "conv");
  return net.Output(net.Op("FullyConnected",
                           {net.Op("relu", {conv}), net.Weight(Tensor::Random({5, 32}, 2))},
                           {{"num_hidden", "5"}, {"no_bias", "1"}}, "fc"));
}

TEST(Errors, BlameAnInputOfTheWrongShape) {
  for (const bool is_declared : {false, true}) {
    const auto refusal = [&](const Net& net, const Shape& shape) {
      const std::vector<TensorInfo> inputs = {{"image", shape}};
      return ErrorOf([&] {
        Load(net, is_declared ? LoadOptions{.inputs = inputs} : LoadOptions()).WarmUp(inputs);
      });
    };
    EXPECT_THAT(
        refusal(ImageModel(), {1, 4, 4, 3}),
        AllOf(HasSubstr("input 'image' has shape (1,4,4,3), which looks channels-last (NHWC)"),
              HasSubstr("transpose it to (1,3,4,4)"), Not(HasSubstr("'w'"))));
    EXPECT_THAT(
        refusal(ImageModel(), {1, 3, 5, 5}),
        AllOf(HasSubstr("does not fit the input 'image' of shape (1,3,5,5)"), HasSubstr("'fc'")));
    EXPECT_THAT(refusal(ImageModel({7, 3, 1, 1}), {1, 3, 4, 4}),
                AllOf(HasSubstr("parameter 'w'"), Not(HasSubstr("'image'"))));
  }
}

TEST(Errors, NameTheOperatorThatTheModelHas) {
  std::stop_source source;
  Net net;
  const std::string stop =
      AddHook("request_stop", [&](const KernelCall&) { source.request_stop(); });
  const Net::Entry conv =
      net.Op("Convolution",
             {net.Op(stop, {net.Variable("data")}), net.Weight(Tensor::Random({8, 3, 1, 1}, 1))},
             {{"kernel", "(1,1)"}, {"num_filter", "8"}, {"no_bias", "1"}}, "conv");
  const Model model = Load(net.Output(net.Op("relu", {conv})));
  const Floats image(12);
  EXPECT_ERROR(model.Run({{"data", image, {1, 3, 2, 2}}}, {.stop = source.get_token()}),
               "cancelled at node 'conv' (Convolution)");
  EXPECT_THAT(ErrorOf([&] {
                model.InferOutputs({{"data", {1, 3, 1 << 15, 1 << 15}}});
              }),
              AllOf(HasSubstr("the limit is"), Not(HasSubstr("_opreg"))));
}

TEST(Errors, KeepTheirClassWhenTheyGainContext) {
  struct OwnError : Error {
    using Error::Error;
  };
  const Floats data(1);
  const Model model = Load(Hooked([](const KernelCall&) { throw OwnError("mine"); }));
  EXPECT_THAT(
      [&] {
        model.Run({{"data", data, {1}}});
      },
      testing::ThrowsMessage<OwnError>(AllOf(HasSubstr("node 'step0'"), HasSubstr("mine"))));
}

}  // namespace
}  // namespace opreg::test
