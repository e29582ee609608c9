// The int8 kernels give the bits of the portable one, and quantised layers reach them.
#include <sys/auxv.h>

#include "backends/cpu/simd/routines.h"
#include "backends/tuned_kernels.h"

namespace opreg::test {
namespace {

class Int8Kernels : public TunedKernels {
 protected:
  DType DrawByte() { return Draw(0, 1) == 0 ? DType::kInt8 : DType::kUint8; }

  // A third of the elements are the extremes, on which a saturating sum would fail.
  Tensor Bytes(const Shape& shape, DType dtype) {
    const int64_t low = dtype == DType::kInt8 ? -128 : 0;
    std::vector<double> numbers(shape.size());
    for (double& x : numbers)
      x = static_cast<double>(low + std::clamp<int64_t>(Draw(-64, 319), 0, 255));
    return Tensor::Of(shape, numbers, dtype);
  }

  // `data` has its channels first. The residual, the activation and the dtypes are drawn at random.
  void CheckQuantized(Shape data, int64_t filters, const Ints& kernel, int64_t groups,
                      AttrDict attrs, const std::string& name, bool is_planar = false) {
    const Shape filter = Shape{filters, data[1] / groups}.Append(Shape(kernel));
    if (!is_planar) data = data.Without(1).Append(data[1]);
    const DType dtype = Draw(0, 3) == 0 ? DType::kFloat32 : DrawByte();
    const std::string pixels = std::string("DHW").substr(3 - kernel.size());
    attrs.insert({{"kernel", Str(kernel)},
                  {"num_group", Str(groups)},
                  {"quantized", "1"},
                  {"dtype", Str(dtype)},
                  {"levels", "127.5"},
                  {"output_layout", Str("N", pixels, "C")},
                  {"input_layout", is_planar ? Str("NC", pixels) : Str("N", pixels, "C")}});
    const int64_t activation = Draw(0, 3);
    if (activation == 1 || activation == 2) attrs["low"] = "0";
    if (activation == 2) attrs["high"] = "0.7";
    if (activation == 3) attrs["slope"] = "0.1";
    std::vector<double> scales = Random({filters}).elements();
    for (double& scale : scales) scale /= 8000 * std::sqrt(filter.size(1, filter.rank()));

    Net net = NewNet();
    const Tensor weight = Bytes(filter, DType::kInt8);
    std::vector<Net::Entry> inputs = {net.Input("data", Bytes(data, DrawByte())),
                                      Draw(0, 4) == 0 ? net.Input("w", weight) : net.Weight(weight),
                                      net.Weight(Tensor::Of({filters}, scales)),
                                      net.Weight(Random({filters})),
                                      net.Weight(Tensor::Of({1}, {0.004})),
                                      net.Weight(Tensor::Of({1}, {1.5}))};
    if (const int64_t residual = Draw(0, 3); residual > 1) {
      Net plain = net;
      plain.Output(plain.Op("_opreg_conv", inputs, attrs));
      const Shape shape = plain.MakePredictor(Mode::kPortable).Describe(0).shape();
      inputs.insert(inputs.begin() + 4,
                    net.Input("skip", residual == 2 ? Bytes(shape, DrawByte()) : Random(shape)));
      attrs["residual"] = "1";
    }
    net.Output(net.Op("_opreg_conv", inputs, attrs));
    SCOPED_TRACE(Str(data, net.json()));
    EXPECT_TRUE(RunTuned(net, "_opreg_conv/" + name) == net.Run(Mode::kPortable).at(0));
  }
};

#ifdef __aarch64__
TEST_P(Int8Kernels, TakeTheBestDotProductThatArmHasAndIsAllowed) {
  const char* ceiling = std::getenv("OPREG_MAX_ISA");
  const auto is_held_to = [&](std::string_view name) { return ceiling && ceiling == name; };
  const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 && !is_held_to("neon");
  const bool has_mixed =
      has_dot && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0 && !is_held_to("dotprod");
  const cpu::IntegerGemmRoutines& routines = cpu::ChooseIntegerGemmRoutines(DType::kUint8, false);
  EXPECT_EQ(routines.terms_per_word, has_dot ? 4 : 2);
  EXPECT_EQ(routines.data_zero, has_dot && !has_mixed ? -128 : 0);
  EXPECT_EQ(cpu::ChooseBfloat16GemmRoutines() != nullptr, has_mixed);
}
#endif

TEST_P(Int8Kernels, ConvolveAnyWindow) {
  for (int i = 0; i < 60; ++i) {
    const int64_t groups = Pick({1, 1, 1, 2, 3});
    const Ints kernel = {Pick({1, 1, 2, 3}), Pick({1, 3, 5})};
    Shape data = {Draw(1, 2), groups * Pick({2, 3, 4, 7, 16, 22, 32, 38, 52})};
    const AttrDict window = DrawWindow(kernel, data, 9);
    CheckQuantized(data, groups * Pick({1, 5, 8, 16, 37, 70}), kernel, groups, window, "int8",
                   i % 5 == 0);
  }
}

TEST_P(Int8Kernels, ConvolveSequencesAndVolumes) {
  for (int i = 0; i < 40; ++i) {
    const int64_t groups = Pick({1, 1, 1, 2, 3});
    Ints kernel(i % 2 == 0 ? 1 : 3);
    for (int64_t& extent : kernel) extent = Draw(1, 3);
    Shape data = {Draw(1, 2), groups * Pick({2, 3, 4, 7, 16, 22})};
    const AttrDict window = DrawWindow(kernel, data, kernel.size() == 1 ? 40 : 4);
    CheckQuantized(data, groups * Pick({1, 5, 16, 37}), kernel, groups, window, "int8", i % 5 == 0);
  }
}

TEST_P(Int8Kernels, PackTheWindowsOfAFirstLayerTightly) {
  for (const int64_t kernel : {3, 7}) {
    for (const int64_t stride : {1, 2, 4}) {
      CheckQuantized({2, 3, 9, 71}, 16, {kernel, kernel}, 1,
                     {{"stride", Str(Ints(2, stride))}, {"pad", "(1,3)"}}, "int8 gemm", true);
    }
  }
}

TEST_P(Int8Kernels, ConvolveInSeveralSlabsAndBlocks) {
  CheckQuantized({1, 4200, 3, 3}, 19, {1, 1}, 1, {}, "int8 gemm");
  CheckQuantized({1, 8, 18, 20}, 1100, {1, 1}, 1, {}, "int8 gemm");
  CheckQuantized({1, 600, 3, 4}, 20, {3, 3}, 1, {{"pad", "(1,1)"}}, "int8 gemm");
}

TEST_P(Int8Kernels, ConvolveByWinogradWhereTheDotProductTakesShorts) {
  const char* kernel = cpu::ChooseIntegerGemmRoutines(DType::kUint8, true).terms_per_word == 2
                           ? "int8 winograd"
                           : "int8 gemm";
  for (int i = 0; i < 12; ++i) {
    const Shape data = {Draw(1, 2), Pick({16, 32, 48}), Draw(8, 15), Draw(8, 19)};
    CheckQuantized(data, Pick({32, 37, 70}), {3, 3}, 1,
                   {{"pad", Str(Ints{Draw(0, 2), Draw(0, 1)})}}, kernel);
  }
}

// 114 channels are the most whose sums always fit the large tiles.
TEST_P(Int8Kernels, SumTheLargestProductsExactly) {
  for (const int64_t channels : {112, 128}) {
    for (const double weight : {-128, 127, 114}) {
      Net net = NewNet();
      const auto filled = [](const Shape& shape, double x, DType dtype = DType::kFloat32) {
        return Tensor::Of(shape, std::vector(shape.size(), x), dtype);
      };
      net.Output(net.Op("_opreg_conv",
                        {net.Input("data", filled({1, 14, 14, channels}, 255, DType::kUint8)),
                         net.Weight(filled({32, channels, 3, 3}, weight, DType::kInt8)),
                         net.Weight(filled({32}, 1)), net.Weight(filled({32}, 0)),
                         net.Weight(filled({1}, 1)), net.Weight(filled({1}, 1))},
                        {{"kernel", "(3,3)"},
                         {"pad", "(1,1)"},
                         {"quantized", "1"},
                         {"input_layout", "NHWC"},
                         {"output_layout", "NHWC"}}));
      const std::vector<double> sums = RunTuned(net, "_opreg_conv/int8").elements();
      EXPECT_EQ(sums[0], static_cast<float>(4 * channels * 255 * weight));
      EXPECT_EQ(sums[15 * 32], static_cast<float>(9 * channels * 255 * weight));
    }
  }
}

TEST_P(Int8Kernels, JoinNarrowGroups) {
  for (const int64_t width : {2, 3, 4, 8, 16}) {
    CheckQuantized({1, 8 * width, 7, 9}, 8 * width, {3, 3}, 8, {{"pad", "(1,1)"}}, "int8 gemm");
    CheckQuantized({1, 2 * 36, 3, 9}, 2 * width, {3, 3}, 2, {{"pad", "(1,1)"}}, "int8 gemm");
  }
}

TEST_P(Int8Kernels, ConvolveDepthwise) {
  for (int i = 0; i < 50; ++i) {
    const Ints kernel(i % 5 == 0 ? 1 : 2, Pick({2, 3, 3, 5}));
    Shape data = {Draw(1, 2), Pick({2, 5, 16, 21, 40})};
    const AttrDict window = DrawWindow(kernel, data, 12);
    CheckQuantized(data, data[1], kernel, data[1], window, "int8 depthwise");
  }
}

TEST_P(Int8Kernels, ConvolveDepthwiseAlongOneLongRow) {
  for (int i = 0; i < 12; ++i) {
    const int64_t kernel = Pick({3, 5});
    const AttrDict window = {{"stride", Str(Ints{1, Draw(1, 2)})},
                             {"pad", Str(Ints{0, kernel / 2})}};
    CheckQuantized({2, 21, kernel, 401}, 21, {kernel, kernel}, 21, window, "int8 depthwise");
  }
}

TEST_P(Int8Kernels, Convert) {
  for (const char* type : {"int8", "uint8"}) {
    std::vector<double> numbers = Random({70}).elements();
    numbers.insert(numbers.begin() + 3, {NAN, INFINITY, -INFINITY, 0.5 / 255, 1.5 / 255});
    Net net = NewNet();
    const Net::Entry q =
        net.Op("_contrib_quantize_v2", {net.Input("x", Tensor::Of({75}, numbers))},
               {{"out_type", type}, {"min_calib_range", "-0.5"}, {"max_calib_range", "0.5"}});
    net.Output(q).Output(net.Op("_contrib_dequantize", {q, q[1], q[2]}));
    net.Output(net.Op("Cast", {q}, {{"dtype", "float32"}}));
    net.Output(net.Op("_contrib_quantized_act", {q, q[1], q[2]}, {{"act_type", "relu"}}));
    RunTuned(net, "_opreg_quantize/simd");
    RunTuned(net, "_contrib_dequantize/simd");
    EXPECT_EQ(net.Run(), net.Run(Mode::kPortable));
  }
}

// The ranges are measured, so they come with each request.
TEST_P(Int8Kernels, ServeUnfusedLayers) {
  for (const bool is_dense : {false, true}) {
    Net net = NewNet();
    const auto quantize = [&](Net::Entry x) { return net.Op("_contrib_quantize_v2", {x}); };
    const Net::Entry x = quantize(net.Input("x", Random({3, 8, 5, 5})));
    const Net::Entry w =
        quantize(net.Weight(Random(is_dense ? Shape{20, 200} : Shape{20, 8, 3, 3})));
    const Net::Entry b = quantize(net.Weight(Random({20})));
    const std::vector<Net::Entry> inputs = {x, w, b, x[1], x[2], w[1], w[2], b[1], b[2]};
    const Net::Entry y =
        is_dense ? net.Op("_contrib_quantized_fully_connected", inputs, {{"num_hidden", "20"}})
                 : net.Op("_contrib_quantized_conv", inputs,
                          {{"num_filter", "20"}, {"kernel", "(3,3)"}});
    Check(net.Output(net.Op("_contrib_dequantize", {y, y[1], y[2]})), "_opreg_conv/int8");
  }
}

TEST_P(Int8Kernels, ServeIntgemm) {
  Net net = NewNet();
  const Net::Entry weight =
      net.Op("_contrib_intgemm_prepare_weight", {net.Weight(Bytes({8, 64}, DType::kInt8))},
             {{"already_quantized", "1"}});
  net.Output(net.Op("_contrib_intgemm_fully_connected",
                    {net.Input("x", Random({3, 64})), weight, net.Weight(Tensor::Of({1}, {0.01}))},
                    {{"num_hidden", "8"}, {"no_bias", "1"}}));
  Check(net, "_opreg_conv/int8");
}

INSTANTIATE_TEST_SUITE_P(Targets, Int8Kernels, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
