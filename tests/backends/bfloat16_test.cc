// Products in bfloat16, with the instructions or in the emulation of the targets without vectors.
// On the other targets, asking for it must change nothing.
#include <cmath>

#include "backends/cpu/simd/routines.h"
#include "backends/tuned_kernels.h"
#include "base/cpu_count.h"
#include "base/elements.h"

namespace opreg::test {
namespace {

class Bfloat16Kernels : public TunedKernels {
 protected:
  static bool HasBfloat16() { return cpu::ChooseBfloat16GemmRoutines() != nullptr; }

  static Tensor Rounded(const Tensor& tensor) {
    std::vector<double> numbers = tensor.elements();
    for (double& x : numbers) x = static_cast<float>(Bfloat16::Nearest(static_cast<float>(x)));
    return Tensor::Of(tensor.shape, numbers);
  }

  static Names KernelsOf(const Predictor& predictor) {
    Names names;
    for (const Segment::Step& step : predictor.plan().first()->steps()) {
      names.push_back(step.kernel.definition->name);
    }
    return names;
  }

  static Tensor RunRounding(const Net& net, const std::string& kernel) {
    Predictor predictor =
        MakePredictor(net.json(), net.params(), net.inputs(), {.allow_bfloat16 = true});
    SetThreadLimit(1);
    Tensor serial = Forward(predictor).at(0);
    SetThreadLimit(64);
    EXPECT_TRUE(Forward(predictor).at(0) == serial) << "the threads changed the result";
    if (HasBfloat16()) {
      EXPECT_THAT(KernelsOf(predictor), testing::Contains(kernel));
    } else {
      EXPECT_TRUE(serial == net.Run().at(0));
    }
    return serial;
  }

  // The same image, but channels-last, as a layer inside a network gets it.
  static Net::Entry Inner(Net& net, const Tensor& image) {
    const int64_t channels = image.shape[1];
    const Tensor ones = Tensor::Of({channels, 1, 1, 1}, std::vector<double>(channels, 1));
    return net.Op("Convolution", {net.Input("x", image), net.Weight(ones)},
                  {{"kernel", "(1,1)"},
                   {"num_filter", Str(channels)},
                   {"num_group", Str(channels)},
                   {"no_bias", "1"}});
  }

  // The result must be that of the rounded operands, with sums and a bias in float32.
  void CheckLayer(const char* op, const Shape& data, const Shape& weight, const AttrDict& attrs,
                  bool is_inner = false) {
    SCOPED_TRACE(Str(data, weight));
    const Tensor bias = Random({weight[0]});
    const auto layer = [&](const Tensor& x, const Tensor& w) {
      Net net = NewNet();
      const Net::Entry input = is_inner ? Inner(net, x) : net.Input("x", x);
      return net.Output(net.Op(op, {input, net.Weight(w), net.Weight(bias)}, attrs));
    };
    const Tensor x = Random(data);
    const Tensor w = Random(weight);
    const Net exact = HasBfloat16() ? layer(Rounded(x), Rounded(w)) : layer(x, w);
    EXPECT_TRUE(IsCloseToScale(RunRounding(layer(x, w), "bf16 gemm"),
                               exact.Run(Mode::kPortable).at(0), 2e-5));
  }

  Net::Entry Convolve(Net& net, Net::Entry x, const Shape& weight, int64_t groups = 1) {
    return net.Op("Convolution", {x, net.Weight(Random(weight))},
                  {{"kernel", Str(Ints(2, weight[2]))},
                   {"pad", Str(Ints(2, weight[2] / 2))},
                   {"num_filter", Str(weight[0])},
                   {"num_group", Str(groups)},
                   {"no_bias", "1"}});
  }
};

TEST_P(Bfloat16Kernels, MultiplyDenseLayers) {
  for (const auto [rows, columns, depth] :
       {std::array{1, 70, 33}, {7, 5, 1}, {13, 130, 64}, {9, 21, 4203}, {310, 40, 17}}) {
    CheckLayer("FullyConnected", {rows, depth}, {columns, depth}, {{"num_hidden", Str(columns)}});
  }
}

TEST_P(Bfloat16Kernels, ConvolveAnyWindow) {
  for (int i = 0; i < 40; ++i) {
    const int64_t groups = Pick({1, 1, 2});
    const Ints kernel = {Pick({1, 3}), Pick({1, 2, 5})};
    const int64_t channels = Pick({16, 17, 35, 50});
    const int64_t filters = groups * Pick({32, 37, 70});
    Shape data = {Draw(1, 2), groups * channels};
    AttrDict attrs = DrawWindow(kernel, data, 6);
    attrs.insert(
        {{"kernel", Str(kernel)}, {"num_filter", Str(filters)}, {"num_group", Str(groups)}});
    CheckLayer("Convolution", data, Shape{filters, channels}.Append(Shape(kernel)), attrs,
               i % 2 == 1);
  }
}

// Two channels share a word, but those of two pixels must not.
TEST_P(Bfloat16Kernels, KeepANanToTheWindowsThatHoldIt) {
  constexpr int64_t kFilters = 32;
  for (const int64_t channels : {17, 18}) {
    std::vector<double> pixels(channels * 9, 1);
    pixels[6] = std::nan("");  // Right behind the second of three windows.
    Net net = NewNet();
    const Net::Entry image = Inner(net, Tensor::Of({1, channels, 1, 9}, pixels));
    net.Output(net.Op("Convolution", {image, net.Weight(Random({kFilters, channels, 1, 3}))},
                      {{"kernel", "(1,3)"},
                       {"stride", "(1,3)"},
                       {"num_filter", Str(kFilters)},
                       {"no_bias", "1"}}));
    Predictor predictor =
        MakePredictor(net.json(), net.params(), net.inputs(), {.allow_bfloat16 = true});
    const std::vector<double> y = Forward(predictor).at(0).elements();
    for (size_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isnan(y[i]), i % 3 == 2) << channels;
  }
}

TEST_P(Bfloat16Kernels, ConvolveByWinogradWithSmallTiles) {
  Net net = NewNet();
  net.Output(Convolve(net, net.Input("x", Random({1, 129, 10, 10})), {140, 129, 3, 3}));
  EXPECT_TRUE(IsCloseToScale(RunRounding(net, "bf16 winograd"), net.Run().at(0), 1e-2));
}

TEST_P(Bfloat16Kernels, RunInPipelines) {
  Net net = NewNet();
  const Net::Entry x =
      net.Input("x", Random({1, 17, SecondLevelCacheBytes() / 8 / 25 / 32 + 2, 25}));
  const Net::Entry deep = Convolve(net, Convolve(net, x, {32, 17, 1, 1}), {32, 1, 3, 3}, 32);
  net.Output(Convolve(net, deep, {19, 32, 1, 1}));
  const Tensor rounded = RunRounding(net, "bf16 rows");
  EXPECT_TRUE(IsCloseToScale(rounded, net.Run().at(0), 1e-2));
  EXPECT_EQ(rounded != net.Run().at(0), HasBfloat16());
}

// Nobody asks here but the model, and only for its first layer.
TEST_P(Bfloat16Kernels, ServeMixedPrecisionGraphs) {
  Net net = NewNet();
  const auto cast = [&](Net::Entry x, const char* dtype) {
    return net.Op("amp_cast", {x}, {{"dtype", dtype}});
  };
  const Net::Entry first = net.Op("Convolution",
                                  {cast(net.Input("x", Random({1, 16, 5, 5})), "bfloat16"),
                                   cast(net.Weight(Random({32, 16, 1, 1})), "bfloat16")},
                                  {{"kernel", "(1,1)"}, {"num_filter", "32"}, {"no_bias", "1"}});
  net.Output(Convolve(net, cast(net.Op("relu", {first}), "float32"), {16, 32, 1, 1}));
  Names kernels = KernelsOf(net.MakePredictor());
  EXPECT_THAT(kernels, testing::Not(testing::Contains("simd clamp")));
  std::erase_if(kernels, [](const std::string& name) { return !name.ends_with("gemm"); });
  EXPECT_THAT(kernels, testing::ElementsAre(HasBfloat16() ? "bf16 gemm" : "gemm", "gemm"));
  EXPECT_TRUE(IsCloseToScale(net.Run().at(0), net.Run(Mode::kPortable).at(0), 1e-2));
}

INSTANTIATE_TEST_SUITE_P(Targets, Bfloat16Kernels, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
