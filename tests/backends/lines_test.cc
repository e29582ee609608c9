// The kernels for any layout, for short axes and for float64, against the portable ones.
#include <cmath>

#include "backends/tuned_kernels.h"

namespace opreg::test {
namespace {

class LineKernels : public TunedKernels {
 protected:
  DType DrawRealType() { return Draw(0, 2) == 0 ? DType::kFloat64 : DType::kFloat32; }
  Tensor Reals(const Shape& shape, DType dtype, float low = -1) {
    return Tensor::Of(shape, Random(shape, low).elements(), dtype);
  }

  // A float64 result must have the digits of one.
  static void CheckReals(const Net& net, const std::string& kernel) {
    SCOPED_TRACE(net.json());
    const Tensor got = RunTuned(net, kernel);
    EXPECT_TRUE(IsCloseToScale(got, net.Run(Mode::kPortable).at(0),
                               got.dtype == DType::kFloat64 ? 1e-13 : 2e-5));
  }

  void CheckLayer(const std::string& op, const Tensor& data, int64_t filters, const Ints& kernel,
                  int64_t groups, AttrDict attrs, const std::string& tuned) {
    SCOPED_TRACE(Str(data.shape, data.dtype));
    const int64_t channels = data.shape[1];
    Shape shape =
        op == "Convolution" ? Shape{filters, channels / groups} : Shape{channels, filters / groups};
    const Tensor weight = Reals(shape.Append(Shape(kernel)), data.dtype);
    Net net = NewNet();
    std::vector inputs = {net.Input("data", data),
                          Draw(0, 5) == 0 ? net.Input("w", weight) : net.Weight(weight)};
    if (Draw(0, 1) == 1) inputs.push_back(net.Weight(Reals({filters}, data.dtype)));
    attrs.insert({{"kernel", Str(kernel)},
                  {"num_filter", Str(filters)},
                  {"num_group", Str(groups)},
                  {"no_bias", inputs.size() == 2 ? "1" : "0"}});
    CheckReals(net.Output(net.Op(op, inputs, attrs)), op + "/" + tuned);
  }
};

TEST_P(LineKernels, AnyDeconvolution) {
  for (int i = 0; i < 120; ++i) {
    const int64_t groups = Pick({1, 1, 2, 5, 37});
    const int64_t most = groups == 37 ? 1 : 19;
    Shape data = {Draw(1, 2), groups * std::min(most, Pick({1, 2, 19}))};
    Ints kernel, stride, dilate, pad, adj;
    for (int64_t axis = 0, axes = Pick({1, 2, 2, 3}); axis < axes; ++axis) {
      kernel.push_back(Draw(1, axes == 3 ? 2 : 5));
      stride.push_back(Draw(1, 3));
      dilate.push_back(Pick({1, 1, 2}));
      data.Append(Draw(1, axes == 3 ? 3 : 7));
      const int64_t full =
          stride.back() * (data.back() - 1) + dilate.back() * (kernel.back() - 1) + 1;
      pad.push_back(Draw(0, (full - 1) / 2));
      adj.push_back(Draw(0, stride.back() - 1));
    }
    CheckLayer(
        "Deconvolution", Reals(data, DrawRealType()), groups * std::min(most, Pick({1, 3, 17})),
        kernel, groups,
        {{"stride", Str(stride)}, {"dilate", Str(dilate)}, {"pad", Str(pad)}, {"adj", Str(adj)}},
        "transposed");
  }
}

TEST_P(LineKernels, DeconvolutionInSeveralPieces) {
  for (const int64_t groups : {1, 3}) {
    for (const Shape& image : {Shape{2, 450}, Shape{31, 23}}) {
      for (const char* pad : {"(1,0)", "(0,21)"}) {
        CheckLayer("Deconvolution", Random(Shape{2, 3}.Append(image)), 3, {3, 7}, groups,
                   {{"stride", "(2,3)"}, {"dilate", "(1,2)"}, {"pad", pad}}, "transposed");
      }
    }
  }
  CheckLayer("Deconvolution", Random({1, 2, 301}), 3, {1}, 1, {{"pad", "(150,)"}}, "transposed");
}

TEST_P(LineKernels, DeconvolutionWhosePatchesAbut) {
  for (int i = 0; i < 16; ++i) {
    CheckLayer("Deconvolution", Reals({2, 3, Draw(2, 4), Pick({5, 211})}, DrawRealType()),
               Pick({8, 24}), {Draw(1, 3), 2}, 1, {{"stride", "(2,2)"}}, "transposed");
  }
}

TEST_P(LineKernels, DeconvolutionStaysChannelsLastAndKeepsAnOutlierInItsPatch) {
  for (const int64_t groups : {1, 2, 10}) {
    std::vector<double> data = Random({1, 10, 9, 9}).elements();
    data[40] = INFINITY;
    Net net = NewNet();
    const Net::Entry x = net.Op(
        "Convolution",
        {net.Input("data", Tensor::Of({1, 10, 9, 9}, data)), net.Weight(Random({10, 1, 1, 1}))},
        {{"kernel", "(1,1)"}, {"num_filter", "10"}, {"num_group", "10"}, {"no_bias", "1"}});
    net.Output(net.Op("Deconvolution", {x, net.Weight(Random({10, 10 / groups, 3, 3}))},
                      {{"kernel", "(3,3)"},
                       {"stride", "(2,2)"},
                       {"num_filter", "10"},
                       {"num_group", Str(groups)}}));
    EXPECT_TRUE(IsClose(RunTuned(net, "Deconvolution/transposed"), net.Run(Mode::kPortable).at(0),
                        1e-5, 1e-5));
    EXPECT_EQ(net.MakePredictor().plan().first()->steps().size(), 4);  // Two are transpositions.
  }
}

TEST_P(LineKernels, ConvolutionOfFewChannels) {
  for (int i = 0; i < 40; ++i) {
    const int64_t groups = Pick({1, 1, 2, 4});
    CheckConv({{Draw(1, 2), groups * Draw(1, 4 / groups), Draw(5, 8), Pick({5, 12, 150})},
               groups * Draw(1, 4 / groups),
               {Draw(1, 3), Draw(1, 3)},
               groups,
               {{"stride", Str(Ints{Draw(1, 3), Draw(1, 2)})},
                {"dilate", Str(Ints{Draw(1, 2), Draw(1, 2)})},
                {"pad", Str(Ints{Draw(0, 2), Draw(0, 2)})}}},
              "planar");
  }
}

TEST_P(LineKernels, ConvolutionInFloat64) {
  for (int i = 0; i < 40; ++i) {
    const int64_t groups = Pick({1, 1, 3});
    Shape data = {Draw(1, 2), groups * Pick({1, 2, 7})};
    Ints kernel(Pick({1, 2, 2, 3}));
    for (int64_t& extent : kernel) extent = Draw(1, 3);
    const AttrDict window = DrawWindow(kernel, data,
                                       kernel.size() == 1   ? 90
                                       : kernel.size() == 2 ? 12
                                                            : 1);
    CheckLayer("Convolution", Reals(data, DType::kFloat64), groups * Pick({1, 3, 7, 101 / groups}),
               kernel, groups, window, "planar");
  }
  // Strips of several panels, of which the last ends inside one.
  CheckLayer("Convolution", Reals({2, 3, 27, 25}, DType::kFloat64), 101, {3, 3}, 1, {}, "planar");
}

TEST_P(LineKernels, Pooling) {
  for (int i = 0; i < 160; ++i) {
    const int64_t channels = Pick({1, 2, 3, 11});
    const bool channels_last = i % 3 == 0;
    Shape data = channels_last ? Shape{2} : Shape{2, channels};
    Ints kernel(Pick({1, 2, 2, 3}));
    for (int64_t& extent : kernel) extent = kernel.size() == 1 ? Pick({1, 3, 20}) : Draw(1, 3);
    AttrDict attrs = DrawWindow(kernel, data, kernel.size() == 3 ? 3 : 70);
    if (channels_last) {
      data.Append(channels);
      attrs["layout"] = std::array{"NWC", "NHWC", "NDHWC"}[kernel.size() - 1];
    }
    if (kernel[0] == 20) attrs["stride"] = "(17,)";
    if (kernel[0] == 20) attrs["pad"] = "(0,)", data[channels_last ? 1 : 2] += 20;
    attrs.erase("dilate");
    attrs.insert({{"kernel", Str(kernel)},
                  {"pool_type", std::array{"max", "avg", "sum", "lp"}[i % 4]},
                  {"p_value", Str(Draw(1, 3))},
                  {"pooling_convention", Draw(0, 1) == 1 ? "full" : "valid"},
                  {"count_include_pad", Str(Draw(0, 1))},
                  {"global_pool", i % 7 == 0 ? "1" : "0"}});
    std::vector<double> elements = Random(data, i % 4 == 3 ? 0 : -1).elements();
    elements[Draw(0, data.size() - 1)] = NAN;
    Net net = NewNet();
    net.Output(
        net.Op("Pooling", {net.Input("data", Tensor::Of(data, elements, DrawRealType()))}, attrs));
    EXPECT_TRUE(IsClose(RunTuned(net, "Pooling/simd"), net.Run(Mode::kPortable).at(0), 1e-5, 1e-5))
        << Str(data) << net.json();
  }
}

TEST_P(LineKernels, LocalResponseNormalization) {
  for (const char* size : {"1", "5", "99"}) {
    for (const char* layout : {"NCHW", "NHWC"}) {
      for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
        Net net = NewNet();
        CheckReals(net.Output(net.Op("LRN", {net.Input("data", Reals({2, 7, 3, 39}, dtype, -30))},
                                     {{"nsize", size}, {"alpha", "0.01"}, {"layout", layout}})),
                   "LRN/simd");
      }
    }
  }
}

TEST_P(LineKernels, SoftmaxOfShortRowsAndOfStrips) {
  for (const Shape& shape :
       {Shape{9, 1}, Shape{501, 2}, Shape{243, 3}, Shape{10, 21}, Shape{2, 5, 530}}) {
    std::vector<double> elements = Random(shape, -30).elements();
    elements[0] = NAN;
    elements[5] = -INFINITY;
    for (const std::string op : {"softmax", "log_softmax", "softmin"}) {
      for (const char* temperature : {"1", "2"}) {
        Net net = NewNet();
        net.Output(net.Op(op, {net.Input("data", Tensor::Of(shape, elements))},
                          {{"axis", "1"}, {"temperature", temperature}}));
        EXPECT_TRUE(IsClose(RunTuned(net, op + "/simd strips"), net.Run(Mode::kPortable).at(0),
                            1e-5, op == "log_softmax" ? 3e-7 : 0))
            << op << Str(shape);
      }
    }
  }
}

TEST_P(LineKernels, LayerNormOfShortRows) {
  for (const int64_t length : {1, 3, 4, 21}) {
    Net net = NewNet();
    const Net::Entry y = net.Op("LayerNorm",
                                {net.Input("data", Random({251, length})),
                                 net.Weight(Random({length})), net.Weight(Random({length}))},
                                {{"output_mean_var", "1"}});
    for (int output = 0; output < 3; ++output) Check(Net(net).Output(y[output]), "LayerNorm/simd");
  }
}

TEST_P(LineKernels, UnitLength) {
  for (const Shape& shape : {Shape{251, 3, 1}, Shape{3, 1031, 1}, Shape{2, 19, 530}}) {
    Net net = NewNet();
    Check(net.Output(
              net.Op("L2Normalization", {net.Input("data", Random(shape))}, {{"mode", "channel"}})),
          "_opreg_l2_normalization/simd");
  }
}

TEST_P(LineKernels, ActivationsInFloat64) {
  std::vector<double> elements = Random({2, 3, 23}).elements();
  elements[7] = NAN;
  for (double& x : elements) x /= 3;
  const Tensor data = Tensor::Of({2, 3, 23}, elements, DType::kFloat64);
  for (const std::string op : {"relu", "LeakyReLU", "clip"}) {
    Net net = NewNet();
    net.Output(net.Op(op, {net.Input("data", data)},
                      op == "clip" ? AttrDict{{"a_min", "-0.1"}, {"a_max", "0.2"}} : AttrDict()));
    EXPECT_TRUE(IsClose(RunTuned(net, op + "/simd"), net.Run(Mode::kPortable).at(0), 0, 0)) << op;
  }
  Net net = NewNet();
  std::vector inputs = {net.Input("data", Reals({2, 3, 23}, DType::kFloat64))};
  for (int i = 0; i < 4; ++i) inputs.push_back(net.Weight(Reals({3}, DType::kFloat64, 0.1F)));
  CheckReals(net.Output(net.Op("BatchNorm", inputs, {{"fix_gamma", "0"}})),
             "_opreg_scale_shift/simd");
}

TEST_P(LineKernels, TranspositionOfAnyAxes) {
  const std::pair<Shape, Ints> cases[] = {
      {{9, 7, 13}, {2, 1, 0}}, {{2, 3000, 3}, {0, 2, 1}}, {{3, 5, 2, 6, 7}, {2, 4, 0, 3, 1}}};
  for (const auto& [shape, axes] : cases) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      Net net = NewNet();
      net.Output(
          net.Op("transpose", {net.Input("data", Reals(shape, dtype))}, {{"axes", Str(axes)}}));
      EXPECT_EQ(RunTuned(net, "transpose/simd"), net.Run(Mode::kPortable).at(0)) << Str(shape);
    }
  }
}

TEST_P(LineKernels, ProductsOfVectorsAndOfManyRows) {
  struct Sizes {
    int64_t rows, depth, columns;
  };
  for (const auto [rows, depth, columns] :
       {Sizes{1, 5003, 1}, {2, 37, 29}, {29, 37, 2}, {3, 3, 3}, {500, 1400, 4}}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensor a = Reals({2, rows, depth}, dtype);
      const Tensor b = Reals({2, columns, depth}, dtype);
      const std::vector<double> x = a.elements();
      const std::vector<double> y = b.elements();
      std::vector<double> sums(2 * rows * columns);
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        for (int64_t k = 0; k < depth; ++k) {
          sums[i] -= 2 * x[i / columns * depth + k] *
                     y[(i / columns / rows * columns + i % columns) * depth + k];
        }
      }
      Net net = NewNet();
      net.Output(net.Op("_linalg_gemm2", {net.Input("a", a), net.Input("b", b)},
                        {{"transpose_b", "1"}, {"alpha", "-2"}}));
      EXPECT_TRUE(IsCloseToScale(RunTuned(net, "_linalg_gemm2/gemm"),
                                 Tensor::Of({2, rows, columns}, sums, dtype),
                                 dtype == DType::kFloat32 ? 1e-5 : 1e-13));
    }
  }
}

TEST_P(LineKernels, DenseAndRecurrentLayersInFloat64) {
  constexpr DType kDouble = DType::kFloat64;
  for (int i = 0; i < 16; ++i) {
    const int64_t depth = Pick({1, 31, 515});
    const int64_t hidden = Pick({1, 7, 33, 70});
    const Tensor weight = Reals({hidden, depth}, kDouble);
    Net net = NewNet();
    net.Output(net.Op("FullyConnected",
                      {net.Input("data", Reals({Pick({1, 7, 101}), depth}, kDouble)),
                       i % 4 == 0 ? net.Input("w", weight) : net.Weight(weight),
                       net.Weight(Reals({hidden}, kDouble))},
                      {{"num_hidden", Str(hidden)}}));
    CheckReals(net, "FullyConnected/gemm");
  }
  Net net = NewNet();
  net.Output(net.Op("RNN",
                    {net.Input("data", Reals({4, 7, 5}, kDouble)),
                     net.Weight(Reals({3 * 11 * (5 + 11 + 2)}, kDouble)),
                     net.Input("state", Reals({1, 7, 11}, kDouble))},
                    {{"mode", "gru"}, {"state_size", "11"}, {"num_layers", "1"}}));
  CheckReals(net, "RNN/gemm");
}

TEST_P(LineKernels, DepthwiseWithLargeWindows) {
  for (int i = 0; i < 24; ++i) {
    const int64_t channels = Pick({5, 16, 43});
    Conv c{{1, channels}, channels, {Pick({1, 2, 9}), Pick({2, 9, 13})}, channels};
    c.attrs = DrawWindow(c.kernel, c.data, 15);
    CheckConv(c, "depthwise");
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, LineKernels, EachTarget(), NameOfTarget);

}  // namespace
}  // namespace opreg::test
