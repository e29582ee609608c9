// Runs a test on every instruction set that this CPU has, with the portable kernels as the oracle.
#ifndef OPREG_TESTS_BACKENDS_TUNED_KERNELS_H_
#define OPREG_TESTS_BACKENDS_TUNED_KERNELS_H_

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <random>

#include "base/threads.h"
#include "capi/predictor.h"
#include "opreg/params.h"
#include "support/net.h"

namespace opreg::test {

inline auto EachTarget() { return testing::ValuesIn(hwy::SupportedAndGeneratedTargets()); }
inline std::string NameOfTarget(const testing::TestParamInfo<int64_t>& target) {
  return hwy::TargetName(target.param);
}

class TunedKernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    SetThreadLimit(0);
  }

  int64_t Draw(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  int64_t Pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Tensor Random(const Shape& shape, float low = -1) {
    return Tensor::Random(shape, random_(), low);
  }

  Tensor Sparse(const Shape& shape, float density) {
    std::vector<double> numbers(shape.size());
    std::uniform_real_distribution<double> uniform;
    for (double& x : numbers) x = uniform(random_) < density ? 2 * uniform(random_) - 1 : 0;
    return Tensor::Of(shape, numbers);
  }

  // Plans are cached by model, so each instruction set gets a model of its own.
  Net NewNet() const {
    Net net;
    net.Variable(hwy::TargetName(GetParam()));
    return net;
  }

  // Runs `net` through the kernel whose name starts with `kernel`, on one thread and on all.
  static Tensor RunTuned(const Net& net, const std::string& kernel) {
    Predictor predictor = net.MakePredictor();
    std::vector<std::string> used;
    for (const Segment::Step& step : predictor.plan().first()->steps()) {
      used.push_back(step.attrs->op->name + "/" + step.kernel.definition->name);
    }
    EXPECT_THAT(used, testing::Contains(testing::StartsWith(kernel)));
    SetThreadLimit(1);
    Tensor serial = Forward(predictor).at(0);
    SetThreadLimit(64);
    EXPECT_TRUE(Forward(predictor).at(0) == serial) << "the threads changed the result";
    return serial;
  }

  static void Check(const Net& net, const std::string& kernel) {
    SCOPED_TRACE(net.json());
    EXPECT_TRUE(IsCloseToScale(RunTuned(net, kernel), net.Run(Mode::kPortable).at(0), 2e-5));
  }

  struct Conv {
    Shape data;
    int64_t filters;
    Ints kernel;
    int64_t groups = 1;
    AttrDict attrs = {};
    bool feeds_weight = false;
    float density = 1;  // The share of the data that is not 0.
  };

  // For one from DrawWindow.
  static bool StaysPlanar(const Conv& c) {
    return std::max(c.data[1], c.filters) <= 4 && !c.attrs.at("stride").ends_with("3)");
  }

  static Net::Entry HardSwish(Net& net, Net::Entry x) {
    const Net::Entry clipped = net.Op("clip", {net.Op("_plus_scalar", {x}, {{"scalar", "3"}})},
                                      {{"a_min", "0"}, {"a_max", "6"}});
    return net.Op("elemwise_mul", {x, net.Op("_div_scalar", {clipped}, {{"scalar", "6"}})});
  }

  // With a bias, a residual and an activation, each drawn at random.
  void CheckConv(Conv c, const std::string& kernel) {
    SCOPED_TRACE(Str(c.data));
    Net net = NewNet();
    const Tensor weight = Random(Shape{c.filters, c.data[1] / c.groups}.Append(Shape(c.kernel)));
    std::vector<Net::Entry> inputs = {net.Input("data", Sparse(c.data, c.density)),
                                      c.feeds_weight ? net.Input("w", weight) : net.Weight(weight)};
    if (Draw(0, 1) == 1) inputs.push_back(net.Weight(Random({c.filters})));
    c.attrs.insert({{"kernel", Str(c.kernel)},
                    {"num_filter", Str(c.filters)},
                    {"num_group", Str(c.groups)},
                    {"no_bias", inputs.size() == 2 ? "1" : "0"}});
    Net::Entry y = net.Op("Convolution", inputs, c.attrs);
    if (Draw(0, 1) == 1) {
      const Shape shape = Net(net).Output(y).MakePredictor(Mode::kPortable).Describe(0).shape();
      y = net.Op("elemwise_add", {y, net.Op("negative", {net.Input("skip", Random(shape))})});
    }
    const int64_t activation = Draw(0, 4);
    if (activation == 1) y = net.Op("relu", {y});
    if (activation == 2) y = net.Op("clip", {y}, {{"a_min", "-30"}, {"a_max", "6"}});
    if (activation == 3) y = net.Op("LeakyReLU", {y}, {{"slope", "0.1"}});
    if (activation == 4) y = HardSwish(net, y);
    Check(net.Output(y), "_opreg_conv/" + kernel);
  }

  // Strides, dilations and paddings for `kernel`. Appends extents that fit them to `data`.
  AttrDict DrawWindow(const Ints& kernel, Shape& data, int64_t most_extra) {
    Ints stride;
    Ints dilate;
    Ints pad;
    for (const int64_t extent : kernel) {
      stride.push_back(Pick({1, 1, 2, 2, 3}));
      dilate.push_back(Pick({1, 1, 1, 2}));
      const int64_t reach = dilate.back() * (extent - 1) + 1;
      pad.push_back(Pick({0, reach / 2, reach / 2, reach}));
      data.Append(std::max<int64_t>(reach - 2 * pad.back(), 1) + Draw(0, most_extra));
    }
    return {{"stride", Str(stride)}, {"dilate", Str(dilate)}, {"pad", Str(pad)}};
  }

 private:
  std::mt19937 random_{1};
};

}  // namespace opreg::test

#endif  // OPREG_TESTS_BACKENDS_TUNED_KERNELS_H_
