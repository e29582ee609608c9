// A value that is huge or not finite changes only the outputs that depend on it.
#include <cmath>
#include <limits>

#include "backends/tuned_kernels.h"

namespace opreg::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kOutliers[] = {-9999, 1e6, 9.97e36, -3.4e38, kInfinity, -kInfinity, NAN};

Tensor WithElement(const Tensor& tensor, int64_t index, double value) {
  std::vector<double> elements = tensor.elements();
  elements[index] = value;
  return Tensor::Of(tensor.shape, elements);
}

// Each output is held to the size of those that have the same window, not to the largest of all.
testing::AssertionResult IsCloseInEachWindow(const Tensor& actual, const Tensor& expected,
                                             int64_t groups) {
  const std::vector<double> got = actual.elements();
  const std::vector<double> wanted = expected.elements();
  const int64_t pixels = expected.shape.size(2, expected.shape.rank());
  const int64_t group_size = expected.shape[1] / groups * pixels;
  const auto window_of = [&](int64_t i) { return i / group_size * pixels + i % pixels; };
  std::vector<double> sizes(expected.shape[0] * groups * pixels, 1);
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    if (std::isfinite(wanted[i]))
      sizes[window_of(i)] = std::max(sizes[window_of(i)], std::abs(wanted[i]));
  }
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
        std::abs(got[i] - wanted[i]) <= 2e-5 * sizes[window_of(i)]) {
      continue;
    }
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

class Outliers : public TunedKernels {
 protected:
  void CheckAroundOutliers(Conv c, const std::string& kernel, bool has_residual) {
    const Tensor data = Random(c.data);
    const Tensor weight = Tensor::Random(
        Shape{c.filters, c.data[1] / c.groups}.Append(Shape(c.kernel)), 1, -0.1F, 0.1F);
    c.attrs.insert(
        {{"kernel", Str(c.kernel)}, {"num_filter", Str(c.filters)}, {"num_group", Str(c.groups)}});
    for (const double outlier : kOutliers) {
      const int64_t index = Draw(0, c.data.size() - 1);
      SCOPED_TRACE(Str(outlier, " at ", index, " of ", c.data, ", kernel ", c.kernel));
      Net net = NewNet();
      const Net::Entry x = net.Input("data", WithElement(data, index, outlier));
      Net::Entry y =
          net.Op("Convolution", {x, net.Weight(weight), net.Weight(Random({c.filters}))}, c.attrs);
      if (has_residual) {
        const Shape shape = Net(net).Output(y).MakePredictor(Mode::kPortable).Describe(0).shape();
        y = net.Op("elemwise_add", {y, net.Op("negative", {net.Input("skip", Random(shape))})});
      }
      net.Output(net.Op("LeakyReLU", {y}));
      EXPECT_TRUE(
          IsCloseInEachWindow(RunTuned(net, kernel), net.Run(Mode::kPortable).at(0), c.groups));
    }
  }
};

TEST_P(Outliers, StayInTheirWindowsUnderWinograd) {
  const char* kernel = "_opreg_conv/winograd";
  CheckAroundOutliers({{1, 32, 13, 15}, 33, {3, 3}, 1, {{"pad", "(1,1)"}}}, kernel, true);
  CheckAroundOutliers({{2, 24, 26, 26}, 67, {3, 3}}, kernel, false);
  CheckAroundOutliers({{1, 64, 6, 6}, 64, {3, 3}, 1, {{"pad", "(1,1)"}}}, kernel, true);
  CheckAroundOutliers({{1, 64, 12, 12}, 64, {3, 3}, 2, {{"pad", "(1,1)"}}}, kernel, true);
  CheckAroundOutliers({{1, 48, 16, 16}, 48, {2, 2}}, kernel, true);
  CheckAroundOutliers({{1, 48, 11, 11}, 48, {5, 5}, 1, {{"pad", "(2,2)"}}}, kernel, false);
}

// At each place of a tile, where the other outputs must not even notice.
TEST_P(Outliers, AreNotHiddenByALargeBiasALargeFilterOrTapsOfZero) {
  enum Cover { kBias, kFilter, kMaskedTaps };
  const Shape shape = {1, 32, 12, 12};
  for (const Cover cover : {kBias, kFilter, kMaskedTaps}) {
    std::vector<double> data = Random(shape).elements();
    std::vector<double> weight = Tensor::Random({32, 32, 3, 3}, 1, -0.1F, 0.1F).elements();
    for (size_t i = 0; i < weight.size(); ++i) {
      if (cover == kMaskedTaps && i % 9 >= 4) weight[i] = 0;  // As in PixelCNN.
      if (cover == kFilter && i / 9 % 32 == 0) weight[i] = i == 4 ? 1 : 0;
    }
    if (cover == kFilter) std::fill_n(data.begin(), 12 * 12, 1e6);
    Net net = NewNet();
    net.Output(net.Op(
        "Convolution",
        {net.Input("data", Tensor::Of(shape, data)), net.Weight(Tensor::Of({32, 32, 3, 3}, weight)),
         net.Weight(WithElement(Random({32}), 0, cover == kBias ? 1e7 : 0))},
        {{"kernel", "(3,3)"}, {"num_filter", "32"}, {"pad", "(1,1)"}}));
    const std::vector<double> clean = RunTuned(net, "_opreg_conv/winograd").elements();
    Predictor predictor = net.MakePredictor();
    for (int64_t place = 0; place < 16; ++place) {
      const int64_t y = 4 + place / 4;
      const int64_t x = 4 + place % 4;
      const Tensor spoilt = WithElement(Tensor::Of(shape, data), (3 * 12 + y) * 12 + x, 1e6);
      predictor.SetInput("data", spoilt.bytes.data(), shape.size());
      const std::vector<double> got = Forward(predictor).at(0).elements();
      for (int64_t i = int64_t{12} * 12; i < std::ssize(got); ++i) {
        if (std::abs(i / 12 % 12 - y) <= 1 && std::abs(i % 12 - x) <= 1) continue;
        ASSERT_NEAR(got[i], clean[i], 1e-4) << "cover " << cover << ", place " << place;
      }
    }
  }
}

TEST_P(Outliers, StayInTheirGroups) {
  for (const bool has_residual : {false, true}) {
    const char* kernel = "_opreg_conv/gemm";
    CheckAroundOutliers({{2, 32, 5, 9}, 32, {3, 3}, 16, {{"pad", "(1,1)"}}}, kernel, has_residual);
    CheckAroundOutliers({{1, 6, 7, 7}, 4, {2, 3}, 2, {{"stride", "(2,1)"}}}, kernel, has_residual);
    CheckAroundOutliers({{1, 24, 4, 5}, 16, {1, 1}, 8}, kernel, has_residual);
  }
  CheckAroundOutliers({{1, 8, 4, 4, 4}, 8, {2, 2, 2}, 8}, "_opreg_conv/gemm", false);
}

TEST_P(Outliers, StayInTheirGroupsInAPipeline) {
  Net net = NewNet();
  const Shape shape = {1, 16, 160, 160};
  Net::Entry y = net.Input("data", WithElement(Random(shape), shape.size() / 2 + 777, kInfinity));
  for (const int64_t extent : {3, 1}) {
    y = net.Op("Convolution", {y, net.Weight(Random({16, 2, extent, extent}))},
               {{"kernel", Str(Ints(2, extent))},
                {"num_filter", "16"},
                {"num_group", "8"},
                {"no_bias", "1"}});
  }
  net.Output(y);
  EXPECT_TRUE(
      IsClose(RunTuned(net, "_opreg_pipeline"), net.Run(Mode::kPortable).at(0), 1e-4, 1e-4));
}

TEST_P(Outliers, AmongTheWeightsAreNotHiddenByZeros) {
  for (const double outlier : {kInfinity, double{NAN}}) {
    for (const bool is_fed : {false, true}) {
      for (const int64_t rows : {1, 20}) {
        Net net = NewNet();
        const Tensor weight = WithElement(Random({256, 64}), Draw(0, 255) * 64 + 5, outlier);
        const Net::Entry x = net.Input("data", WithElement(Sparse({rows, 64}, 0.1F), 5, 0));
        net.Output(net.Op("FullyConnected",
                          {x, is_fed ? net.Input("w", weight) : net.Weight(weight)},
                          {{"num_hidden", "256"}, {"no_bias", "1"}}));
        EXPECT_TRUE(IsClose(RunTuned(net, "FullyConnected/gemm"), net.Run(Mode::kPortable).at(0),
                            1e-4, 1e-4));
      }
    }
  }
}

TEST_P(Outliers, AmongTheWeightsAreNotHiddenByPadding) {
  Net net = NewNet();
  const Tensor weight = WithElement(Random({8, 8, 3, 1}), 0, NAN);
  net.Output(
      net.Op("Convolution", {net.Input("data", Random({1, 8, 1, 12})), net.Weight(weight)},
             {{"kernel", "(3,1)"}, {"pad", "(1,0)"}, {"num_filter", "8"}, {"no_bias", "1"}}));
  const std::vector<double> y = RunTuned(net, "_opreg_conv/gemm").elements();
  for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isnan(y[i]), i < 12) << i;
}

INSTANTIATE_TEST_SUITE_P(Targets, Outliers, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
