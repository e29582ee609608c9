// Each tuned kernel against the portable one.
#include <cfloat>
#include <cmath>

#include "backends/tuned_kernels.h"

namespace opreg::test {
namespace {

TEST_P(TunedKernels, Convolution) {
  for (int i = 0; i < 60; ++i) {
    const int64_t groups = Pick({1, 1, 1, 2, 3, 8});
    Conv c{{Draw(1, 2), groups * Pick({2, 3, 5, 16, 17})},
           groups * Pick({1, 2, 3, 4, 8, 15, 33, 48, 65}),
           {},
           groups};
    const int64_t axes = Pick({1, 2, 2, 2, 3});
    for (int axis = 0; axis < axes; ++axis)
      c.kernel.push_back(axes == 3 ? Draw(1, 2) : Pick({1, 2, 4, 5}));
    c.attrs = DrawWindow(c.kernel, c.data, axes == 3 ? 2 : 7);
    c.feeds_weight = i % 7 == 0;
    CheckConv(c, StaysPlanar(c) ? "planar" : "gemm");
  }
}

TEST_P(TunedKernels, ConvolutionInNarrowGroups) {
  for (int i = 0; i < 24; ++i) {
    const AttrDict window = {{"pad", Str(Ints{Draw(0, 1), Draw(0, 1)})},
                             {"stride", Str(Ints{Draw(1, 2), 1})},
                             {"dilate", Str(Ints{Draw(1, 2), 1})}};
    CheckConv({{Draw(1, 2), 8 * Pick({3, 4, 9}), 5, Draw(9, 23)},
               8 * Pick({1, 4, 8, 16}),
               {Draw(1, 3), 3},
               8,
               window},
              "gemm");
  }
}

TEST_P(TunedKernels, ConvolutionInSeveralSlabsAndBlocks) {
  CheckConv({{1, 2100, 3, 5}, 70, {1, 1}}, "gemm");
  CheckConv({{1, 200, 7, 7}, 21, {3, 3}, 1, {{"stride", "(2,2)"}, {"pad", "(1,1)"}}}, "gemm");
  CheckConv({{1, 90, 6, 6}, 19, {3, 3}, 1, {{"dilate", "(2,2)"}, {"pad", "(2,2)"}}}, "gemm");
  CheckConv({{2, 3, 37, 41}, 10, {7, 7}, 1, {{"stride", "(2,2)"}, {"pad", "(3,3)"}}}, "gemm");
}

// Whole tiles have taps that fall only on the padding, also in later slabs and later items.
TEST_P(TunedKernels, ConvolutionThatSkipsItsPadding) {
  CheckConv({{2, 300, 9, 20}, 20, {3, 3}, 1, {{"dilate", "(7,14)"}, {"pad", "(7,14)"}}}, "gemm");
  CheckConv({{2, 5, 4, 13}, 20, {7, 3}, 1, {{"stride", "(2,1)"}, {"pad", "(5,1)"}}}, "gemm");
  CheckConv({{2, 5, 3, 4, 14}, 9, {3, 2, 3}, 1, {{"dilate", "(1,2,8)"}, {"pad", "(2,2,8)"}}},
            "gemm");
  CheckConv({{1, 5, 6, 14}, 9, {7, 9}, 1, {{"dilate", "(1,2)"}, {"pad", "(3,8)"}}}, "gemm");
}

TEST_P(TunedKernels, ConvolutionOfDataWithManyZeros) {
  for (int i = 0; i < 24; ++i) {
    Conv c{{Draw(1, 2), Pick({16, 19, 40, 67, 130})},
           Pick({8, 23, 64, 81, 96, 127, 200}),
           {Pick({1, 1, 2}), Pick({1, 1, 4})}};
    c.attrs = DrawWindow(c.kernel, c.data, 4);
    c.density = 0.1F * static_cast<float>(Draw(0, 7));
    CheckConv(c, "gemm");
  }
  CheckConv({.data = {1, 1100, 2, 5}, .filters = 130, .kernel = {1, 1}, .density = 0.3F}, "gemm");
  CheckConv({.data = {1, 16, 9, 8}, .filters = 1300, .kernel = {1, 1}, .density = 0.3F}, "gemm");
}

// Other rows decide whether zeros are skipped, so that must not show in the result.
TEST_P(TunedKernels, SkippingZerosChangesNoBit) {
  constexpr int64_t kDepth = 150;
  const Tensor weight = Random({200, kDepth});
  const Tensor bias = Random({200});
  const Tensor row = Sparse({1, kDepth}, 0.4F);
  const auto run_above = [&](const Tensor& others) {
    Net net = NewNet();
    const Net::Entry x = net.Op("Concat", {net.Input("row", row), net.Input("others", others)},
                                {{"dim", "0"}, {"num_args", "2"}});
    const Net::Entry y = net.Op("FullyConnected", {x, net.Weight(weight), net.Weight(bias)},
                                {{"num_hidden", "200"}});
    net.Output(net.Op("slice_axis", {y}, {{"axis", "0"}, {"begin", "0"}, {"end", "1"}}));
    return RunTuned(net, "FullyConnected/gemm");
  };
  EXPECT_EQ(run_above(Random({40, kDepth})), run_above(Sparse({40, kDepth}, 0.1F)));
}

TEST_P(TunedKernels, LargeFiltersScaleTheirSums) {
  for (int i = 0; i < 2; ++i) {
    CheckConv({{1, 1100, 3, 5}, 135, {1, 1}, 1, {}, false, 0.4F}, "gemm");
    CheckConv({{2, 200, 3, 3}, 300, {3, 3}, 2, {{"pad", "(1,1)"}, {"stride", "(2,2)"}}}, "gemm");
  }
}

TEST_P(TunedKernels, Winograd) {
  const AttrDict padded = {{"pad", "(1,1)"}};
  CheckConv({{1, 64, 7, 7}, 70, {3, 3}, 1, padded}, "winograd");     // Small tiles.
  CheckConv({{1, 29, 13, 14}, 135, {3, 3}, 1, padded}, "winograd");  // Three bands of filters.
  CheckConv({{2, 21, 25, 23}, 27, {3, 3}}, "winograd");              // Several blocks of tiles.
  CheckConv({{1, 23, 33, 35}, 19, {3, 3}, 1, {{"pad", "(3,0)"}}}, "winograd");
  CheckConv({{3, 32, 8, 8}, 32, {3, 3}, 1, padded, true}, "winograd");
  CheckConv({{1, 42, 12, 12}, 150, {3, 3}, 1, padded, true},
            "winograd");  // Transformed as it goes.
  CheckConv({{1, 37, 2, 50}, 43, {3, 3}, 1, padded}, "winograd");
  CheckConv({{1, 90, 12, 12}, 111, {3, 3}, 3, padded}, "winograd");  // A band for each group,
  CheckConv({{1, 42, 12, 12}, 256, {3, 3}, 2, padded}, "winograd");  // or two.
  CheckConv({{1, 37, 13, 10}, 43, {5, 5}, 1, {{"pad", "(2,1)"}}}, "winograd");
  CheckConv({{1, 45, 18, 24}, 70, {2, 2}, 1, padded}, "winograd");
  CheckConv({{1, 70, 8, 11}, 70, {2, 2}, 1, padded}, "winograd");  // Small tiles.
}

TEST_P(TunedKernels, Depthwise) {
  for (int i = 0; i < 60; ++i) {
    const int64_t channels = Pick({2, 3, 7, 8, 11, 16, 18, 23, 37});
    Conv c{{Draw(1, 2), channels},
           channels,
           {Pick({1, 3, 5, 7}), Pick({1, 3, 3, 3, 5, 5, 7, 7})},
           channels};
    c.attrs = DrawWindow(c.kernel, c.data, 19);
    c.feeds_weight = i % 7 == 0;
    CheckConv(c, StaysPlanar(c) ? "planar" : "depthwise");
  }
}

TEST_P(TunedKernels, DepthwiseAlongLongSequences) {
  for (int i = 0; i < 16; ++i) {
    const int64_t channels = Pick({7, 16, 23});
    Conv c{{Draw(1, 2), channels}, channels, {Pick({2, 3, 5, 7, 11})}, channels};
    c.attrs = DrawWindow(c.kernel, c.data, 700);
    CheckConv(c, "depthwise");
  }
}

TEST_P(TunedKernels, FullyConnected) {
  for (int i = 0; i < 30; ++i) {
    const int64_t depth = Pick({1, 2, 31, 64, 513, 2030});
    const int64_t hidden = Pick({1, 7, 16, 17, 63, 64, 100});
    Net net = NewNet();
    const Net::Entry x = net.Input("data", Random({Pick({1, 2, 5, 6, 7, 13, 26}), depth}));
    Check(net.Output(net.Op("FullyConnected",
                            {x, net.Weight(Random({hidden, depth})), net.Weight(Random({hidden}))},
                            {{"num_hidden", Str(hidden)}})),
          "FullyConnected/gemm");
  }
}

TEST_P(TunedKernels, Products) {
  for (int i = 0; i < 40; ++i) {
    const std::string op = std::array{"dot", "batch_dot", "_linalg_gemm2", "_npi_matmul"}[i % 4];
    const int64_t depth = Pick({1, 5, 64, 530, 1024});
    const Shape batch = op == "dot" ? Shape() : Shape{Draw(1, 3)};
    AttrDict attrs;
    const auto operand = [&](const char* transpose, int64_t rows, int64_t columns) {
      if (op != "_npi_matmul" && Draw(0, 1) == 1) {
        attrs[transpose] = "True";
        std::swap(rows, columns);
      }
      const bool repeats = op == "_npi_matmul" && Draw(0, 2) == 0;
      return Random(Shape(repeats ? Shape{1} : batch).Append({rows, columns}));
    };
    Net net = NewNet();
    const Net::Entry a = net.Input("a", operand("transpose_a", Pick({2, 7, 97}), depth));
    const Tensor b = operand("transpose_b", depth, Pick({1, 2, 3, 17, 64, 131}));
    if (op == "_linalg_gemm2") attrs["alpha"] = "-1.5";
    net.Output(net.Op(op, {a, Draw(0, 1) == 1 ? net.Weight(b) : net.Input("b", b)}, attrs));
    Check(net, op + "/gemm");
  }
}

TEST_P(TunedKernels, Attention) {
  for (int i = 0; i < 12; ++i) {
    const bool self = i % 2 == 0;
    const std::string op = Str("_contrib_interleaved_matmul_", self ? "selfatt" : "encdec");
    const int64_t batch = Draw(1, 2);
    const int64_t heads = Draw(1, 3);
    const int64_t width = heads * Pick({1, 5, 64, 70});
    const AttrDict attrs = {{"heads", Str(heads)}};
    Net net = NewNet();
    std::vector inputs = {
        net.Input("keys", Random({Pick({1, 9, 100}), batch, (self ? 3 : 2) * width}))};
    if (!self) inputs.insert(inputs.begin(), net.Input("queries", Random({13, batch, width})));
    net.Output(net.Op(op + "_valatt", {inputs.back(), net.Op(op + "_qk", inputs, attrs)}, attrs));
    Check(net, op + (i % 4 < 2 ? "_qk/gemm" : "_valatt/gemm"));
  }
}

TEST_P(TunedKernels, Rnn) {
  for (int i = 0; i < 12; ++i) {
    const std::string mode = std::array{"lstm", "gru", "rnn_tanh", "rnn_relu"}[i % 4];
    const int64_t gates = std::array{4, 3, 1, 1}[i % 4];
    const int64_t hidden = Pick({3, 17, 70});
    const int64_t features = Pick({1, 33});
    const int64_t batch = Pick({1, 7});
    // Two layers in both directions, of which the second has an input of 2 * hidden.
    const int64_t count = 2 * gates * hidden * (features + 4 * hidden + 4);
    Net net = NewNet();
    std::vector inputs = {net.Input("data", Random({Draw(1, 15), batch, features})),
                          net.Weight(Tensor::Random({count}, i, -0.2F, 0.2F)),
                          net.Input("state", Random({4, batch, hidden}))};
    if (mode == "lstm") inputs.push_back(net.Input("cell", Random({4, batch, hidden})));
    net.Output(net.Op("RNN", inputs,
                      {{"mode", mode},
                       {"state_size", Str(hidden)},
                       {"num_layers", "2"},
                       {"bidirectional", "1"}}));
    Check(net, "RNN/gemm");
  }
}

TEST_P(TunedKernels, Pooling) {
  for (int i = 0; i < 90; ++i) {
    Shape data = {Draw(1, 2), Pick({8, 9, 15, 32, 71})};
    const Ints kernel = {Draw(1, 4), Draw(1, 4)};
    AttrDict attrs = DrawWindow(kernel, data, 8);
    attrs.erase("dilate");
    attrs.insert({{"kernel", Str(kernel)},
                  {"pool_type", std::array{"max", "avg", "sum"}[i % 3]},
                  {"pooling_convention", Draw(0, 1) == 1 ? "full" : "valid"},
                  {"count_include_pad", Str(Draw(0, 1))},
                  {"global_pool", i % 10 == 0 ? "1" : "0"}});
    if (i % 4 != 0) {
      data = data.Without(1).Append(data[1]);
      attrs["layout"] = "NHWC";
    }
    Net net = NewNet();
    net.Output(net.Op("Pooling", {net.Input("data", Random(data))}, attrs));
    EXPECT_TRUE(IsClose(RunTuned(net, "Pooling/simd"), net.Run(Mode::kPortable).at(0), 1e-5, 1e-5))
        << net.json();
  }
}

TEST_P(TunedKernels, PoolingAlongLongSequences) {
  for (const char* type : {"max", "avg", "sum"}) {
    for (const int64_t stride : {1, 3}) {
      Net net = NewNet();
      net.Output(net.Op("Pooling", {net.Input("data", Random({2, 601, 9}))},
                        {{"kernel", "(4,)"},
                         {"stride", Str(Ints{stride})},
                         {"pad", "(2,)"},
                         {"pool_type", type},
                         {"pooling_convention", "full"},
                         {"count_include_pad", "0"},
                         {"layout", "NWC"}}));
      Check(net, "Pooling/simd");
    }
  }
}

TEST_P(TunedKernels, BatchNormInEitherLayout) {
  for (const int64_t axis : {1, -1}) {
    for (const int64_t channels : {1, 5, 16, 35}) {
      Net net = NewNet();
      std::vector<Net::Entry> inputs = {net.Input("data", Random({2, channels, 3, channels}))};
      for (int i = 0; i < 4; ++i)
        inputs.push_back(net.Weight(Random({channels}, i == 3 ? 0.1F : -1)));
      const Net::Entry y = net.Op("BatchNorm", inputs, {{"axis", Str(axis)}, {"fix_gamma", "0"}});
      Check(net.Output(net.Op("LeakyReLU", {y})), "_opreg_scale_shift/simd");
    }
  }
}

TEST_P(TunedKernels, LayerNorm) {
  for (const int64_t length : {1, 3, 16, 21, 1031}) {
    for (const float centre : {0.0F, 100.0F}) {
      Net net = NewNet();
      const Net::Entry y =
          net.Op("LayerNorm",
                 {net.Input("data", Tensor::Random({5, length}, 1, centre - 1, centre + 1)),
                  net.Weight(Random({length})), net.Weight(Random({length}))},
                 {{"output_mean_var", "1"}});
      for (int output = 0; output < 3; ++output)
        Check(Net(net).Output(y[output]), "LayerNorm/simd");
    }
  }
}

TEST_P(TunedKernels, Transposition) {
  const std::pair<Shape, Ints> cases[] = {
      {{2, 3, 5, 37}, {0, 2, 3, 1}},   {{2, 9, 15, 18}, {0, 3, 1, 2}},     {{300, 7}, {1, 0}},
      {{1, 22, 1, 131}, {3, 2, 1, 0}}, {{3, 2, 4, 5, 1}, {0, 4, 1, 3, 2}}, {{4, 3, 5}, {1, 2, 0}}};
  for (const auto& [shape, axes] : cases) {
    Net net = NewNet();
    net.Output(net.Op("transpose", {net.Input("data", Random(shape))}, {{"axes", Str(axes)}}));
    EXPECT_EQ(RunTuned(net, "transpose/simd"), net.Run(Mode::kPortable).at(0)) << Str(shape);
  }
  for (Ints axes = {0, 1, 2, 3}; std::next_permutation(axes.begin(), axes.end());) {
    const Tensor x = Random({2, 5, 3, 4});
    const AttrDict attrs = {{"axes", Str(axes)}};
    EXPECT_EQ(RunOp("transpose", {x}, attrs), RunOp("transpose", {x}, attrs, Mode::kPortable));
  }
}

TEST_P(TunedKernels, Concatenation) {
  for (const int64_t axis : {0, 1, 2}) {
    Net net = NewNet();
    std::vector<Net::Entry> parts;
    for (const int64_t extent : {1, 4, 19, 2}) {
      parts.push_back(net.Input(Str("x", extent), Random(Shape{3, 70, 5}.With(axis, extent))));
    }
    net.Output(net.Op("Concat", parts, {{"dim", Str(axis)}, {"num_args", "4"}}));
    EXPECT_EQ(RunTuned(net, "Concat/simd"), net.Run(Mode::kPortable).at(0));
  }
}

TEST_P(TunedKernels, Deconvolution) {
  for (int i = 0; i < 12; ++i) {
    const int64_t filters = Pick({64, 77});
    const Ints kernel = {Draw(1, 4), Draw(2, 4)};
    Net net = NewNet();
    net.Output(net.Op("Deconvolution",
                      {net.Input("data", Random({2, 5, Draw(1, 6), Draw(3, 6)})),
                       net.Weight(Random(Shape{5, filters}.Append(Shape(kernel)))),
                       net.Weight(Random({filters}))},
                      {{"kernel", Str(kernel)},
                       {"stride", Str(Ints{Draw(1, 3), Draw(1, 2)})},
                       {"pad", Str(Ints{0, Draw(0, 1)})},
                       {"no_bias", "0"},
                       {"num_filter", Str(filters)}}));
    Check(net, "_opreg_overlap_add/simd");
  }
}

TEST_P(TunedKernels, ADeconvolutionOfALargeImageIsAConvolutionAndAShuffle) {
  for (const AttrDict& window : std::vector<AttrDict>{
           {{"kernel", "(4,4)"}, {"stride", "(2,2)"}, {"pad", "(1,1)"}},
           {{"kernel", "(3,2)"}, {"stride", "(1,2)"}, {"pad", "(2,0)"}, {"adj", "(0,1)"}},
           {{"kernel", "(2,6)"}, {"stride", "(2,3)"}, {"target_shape", "(20,33)"}}}) {
    AttrDict attrs = {{"num_filter", "65"}};
    attrs.insert(window.begin(), window.end());
    const Shape kernel = {window.at("kernel")[1] - '0', window.at("kernel")[3] - '0'};
    Net net = NewNet();
    net.Output(net.Op("Deconvolution",
                      {net.Input("data", Random({2, 5, 11, 12})),
                       net.Weight(Random(Shape{5, 65}.Append(kernel)))},
                      attrs));
    Check(net, "_opreg_overlap_add/simd");
    const Predictor predictor = net.MakePredictor();
    EXPECT_GT(predictor.plan().first()->steps().at(1).input_shapes.at(1).size(2, 4), 1);
  }
}

// Ordinary numbers of every size, then those where approximations go wrong.
Tensor Awkward(int64_t shift) {
  std::vector<double> numbers = {0,  NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX,
                                 88, -88, 90,       -110,      1e-20};
  for (int i = 0; i < 120; ++i) numbers.push_back((i % 2 == 0 ? 1e-4 : -1e-4) * std::pow(1.13, i));
  std::rotate(numbers.begin(), numbers.begin() + shift, numbers.end());
  return Tensor::Of({std::ssize(numbers)}, numbers);
}

TEST_P(TunedKernels, Softmax) {
  std::vector<Tensor> inputs = {Awkward(0),
                                Tensor::Of({2, 2}, {-INFINITY, 3, -INFINITY, -INFINITY})};
  for (const int64_t length : {1, 3, 16, 21, 40'001}) inputs.push_back(Random({3, length}, -30));
  for (const Tensor& input : inputs) {
    for (const std::string op : {"softmax", "log_softmax"}) {
      Net net = NewNet();
      net.Output(net.Op(op, {net.Input("data", input)}));
      EXPECT_TRUE(IsClose(RunTuned(net, op + "/simd"), net.Run(Mode::kPortable).at(0), 1e-5,
                          op == "softmax" ? 0 : 2e-7));
    }
  }
}

TEST_P(TunedKernels, SoftmaxOfStrips) {
  std::vector<double> numbers = Awkward(0).elements();
  numbers.resize(128);
  for (const Tensor& input :
       {Tensor::Of({1, 2, 64}, numbers), Random({2, 1, 9}), Random({3, 21, 1100}, -30)}) {
    Net net = NewNet();
    net.Output(net.Op("softmax", {net.Input("data", input)}, {{"axis", "1"}}));
    EXPECT_TRUE(
        IsClose(RunTuned(net, "softmax/simd strips"), net.Run(Mode::kPortable).at(0), 1e-5, 0));
  }
}

TEST_P(TunedKernels, SumsOfPairsAreExact) {
  Net net = NewNet();
  net.Output(net.Op("sum", {net.Input("data", Random({3, 2, 5, 211}))}, {{"axis", "1"}}));
  EXPECT_EQ(RunTuned(net, "sum/simd"), net.Run(Mode::kPortable).at(0));
}

TEST_P(TunedKernels, ExtremesOfRowsAreExactAndKeepANan) {
  std::vector<double> numbers = Random({5, 3, 71}).elements();
  numbers[0 * 213 + 9] = -INFINITY;
  numbers[1 * 213 + 212] = 7;
  numbers[2 * 213 + 0] = numbers[3 * 213 + 70] = numbers[4 * 213 + 211] = NAN;
  for (const char* op : {"max", "min"}) {
    Net net = NewNet();
    net.Output(net.Op(op, {net.Input("x", Tensor::Of({5, 3, 71}, numbers))}, {{"axis", "(1,2)"}}));
    const std::vector<double> expected = net.Run(Mode::kPortable).at(0).elements();
    EXPECT_THAT(RunTuned(net, Str(op, "/simd rows")).elements(),
                testing::ElementsAre(expected[0], expected[1], testing::IsNan(), testing::IsNan(),
                                     testing::IsNan()));
  }
}

TEST_P(TunedKernels, LocalResponseNormalization) {
  for (const char* size : {"1", "5", "19"}) {
    Net net = NewNet();
    const Net::Entry x =
        net.Op("Pooling", {net.Input("data", Random({2, 19, 3, 4}, -30))}, {{"kernel", "(2,2)"}});
    Check(net.Output(net.Op("LRN", {x}, {{"nsize", size}, {"alpha", "0.01"}})), "LRN/simd");
  }
}

TEST_P(TunedKernels, FunctionsOfOneNumber) {
  std::vector<std::pair<std::string, AttrDict>> nodes = {
      {"LeakyReLU", {{"act_type", "gelu"}}},      {"LeakyReLU", {{"act_type", "elu"}}},
      {"LeakyReLU", {{"act_type", "selu"}}},      {"LeakyReLU", {}},
      {"_power_scalar", {{"scalar", "2"}}},       {"_power_scalar", {{"scalar", "3"}}},
      {"clip", {{"a_min", "-1"}, {"a_max", "2"}}}};
  for (const char* op : {"abs", "negative", "square", "sqrt", "rsqrt", "reciprocal", "exp",
                         "sigmoid", "tanh", "softsign", "relu", "erf", "log", "hard_sigmoid"}) {
    nodes.push_back({op, {}});
  }
  for (const char* type : {"relu", "sigmoid", "tanh", "softrelu", "softsign"}) {
    nodes.push_back({"Activation", {{"act_type", type}}});
  }
  for (const char* op :
       {"_plus", "_minus", "_rminus", "_mul", "_div", "_rdiv", "_maximum", "_minimum"}) {
    nodes.push_back({Str(op, "_scalar"), {{"scalar", "0.3"}}});
  }
  for (const auto& [op, attrs] : nodes) {
    Net net = NewNet();
    net.Output(net.Op(op, {net.Input("data", Awkward(0))}, attrs));
    EXPECT_TRUE(IsClose(RunTuned(net, op + "/simd"), net.Run(Mode::kPortable).at(0), 2e-6, 5e-7))
        << net.json();
  }
}

TEST_P(TunedKernels, FunctionsOfTwoNumbersAreExact) {
  const auto check = [&](const std::string& op, const Tensor& a, const Tensor& b) {
    Net net = NewNet();
    net.Output(net.Op(op, {net.Input("a", a), net.Input("b", b)}));
    EXPECT_TRUE(IsClose(RunTuned(net, op + "/simd"), net.Run(Mode::kPortable).at(0), 0, 0)) << op;
  };
  for (const char* op :
       {"elemwise_add", "elemwise_sub", "elemwise_mul", "elemwise_div", "_maximum", "_minimum"}) {
    check(op, Awkward(0), Awkward(1));
  }
  for (const char* op : {"broadcast_add", "broadcast_sub", "broadcast_mul", "broadcast_div",
                         "broadcast_maximum", "broadcast_minimum", "_opreg_prelu"}) {
    check(op, Random({2, 3, 19}), Random({3, 1}));
    check(op, Random({2, 1, 1}), Random({1, 5, 33}));
    check(op, Random({3, 30011}), Random({30011}));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, TunedKernels, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
